#!/usr/bin/env bash
# Follows the build recipe of docs/nodes.md beside the Python packages that a distro's Ubuntu has, with no ROS installed.
# Needs that Ubuntu's Python: 3.10 for humble, 3.12 for jazzy. The workspace is left in WORK_DIR.
set -eo pipefail
usage() { echo "usage: $0 humble|jazzy PYTHON WORK_DIR" >&2; exit 2; }
[[ $# == 3 ]] || usage
# Ubuntu's versions, but for two that have no wheel for its Python: pyyaml 5.4.1 and matplotlib 3.6.3.
case $1 in
  humble)
    seeded=(pip==22.0.2 setuptools==59.6.0)
    system=(setuptools==59.6.0 packaging==21.3 wheel==0.37.1 numpy==1.21.5 scipy==1.8.0 matplotlib==3.5.1
      pillow==9.0.1 pyyaml==6.0 psutil==5.9.0 pyparsing==2.4.7 sympy==1.9 importlib-metadata==4.6.4 pytest==6.2.5) ;;
  jazzy)
    seeded=(pip==24.0)
    system=(setuptools==68.1.2 packaging==24.0 wheel==0.42.0 numpy==1.26.4 scipy==1.11.4 matplotlib==3.7.3
      pillow==10.2.0 pyyaml==6.0.1 psutil==5.9.8 pyparsing==3.1.1 sympy==1.12 importlib-metadata==4.12.0 pytest==7.4.4) ;;
  *) usage ;;
esac
source=$(realpath "$(dirname "$0")/..") work=$(realpath -m "$3")
mkdir -p "$work/bin" "$work/src/pointtta_ros"
git -C "$source" ls-files -z --cached --others --exclude-standard |
  tar -C "$source" --null -T - -c | tar -x -C "$work/src/pointtta_ros"
cd "$work"

# The user's site-packages stand in for Ubuntu's: a venv made with --system-site-packages sees both.
export PYTHONUSERBASE=$work/system PATH=$work/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1
ln -sf "$(command -v "$2")" bin/python3
python3 -m pip install --quiet --user --no-warn-script-location "${system[@]}" empy==3.3.4 colcon-common-extensions
touch system/COLCON_IGNORE

recipe=$(sed -n '/^## Build/,/^```$/p' "$source/docs/nodes.md" | sed -n '/^python3 -m venv/,/^source install/p')
eval "$(head -n 1 <<<"$recipe")"
pip install --quiet "${seeded[@]}"  # what Ubuntu puts into a new venv
eval "$(tail -n +2 <<<"$recipe")"
pip check
install/pointtta_ros/lib/pointtta_ros/pointtta doctor
install/pointtta_ros/lib/pointtta_ros/pointtta demo --overwrite

#!/usr/bin/env bash
# Installs those of the named Debian or Ubuntu packages that are missing.
set -euo pipefail

if ! command -v apt-get >/dev/null; then
  echo "No apt here. If a step fails, install your system's equivalents of: $*" >&2
  exit
fi
missing=()
for package in "$@"; do
  # A package that was removed but not purged is still known to dpkg.
  [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
    missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing ${missing[*]}"
as_root=$([[ $EUID == 0 ]] || echo sudo)
$as_root apt-get update -qq
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null

from glob import glob
from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

manifest = ElementTree.parse("package.xml")
name = manifest.findtext("name")

setup(
    name=name,
    version=manifest.findtext("version"),
    description=manifest.findtext("description"),
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license=manifest.findtext("license"),
    python_requires=">=3.10",
    packages=find_packages(include=[name, f"{name}.*"]),
    package_data={name: ["py.typed", "weights/*", "nodes/*.xml"], "": ["*.html", "*.css", "*.js", "*.j2"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{name}"]),
        (f"share/{name}", ["package.xml"]),
        (f"share/{name}/launch", glob("launch/*.launch.py")),
        (f"share/{name}/config", glob("config/*")),
    ],
    install_requires=[
        "h5py>=3.6",
        "highdicom>=0.24",
        "laspy[lazrs,pyproj]>=2.5",
        "matplotlib>=3.5",
        "mcap>=1.1",
        "nibabel>=5",
        "numba>=0.57,!=0.58.0",  # that one installs beside numpy 1.21, then refuses it
        "numpy>=1.21",
        "open3d>=0.18",
        "pillow>=10.1",
        "plotly>=5.15",
        "psutil>=5.8",
        "pydicom>=3",
        "pynrrd>=1",
        "pypcd4>=1.5",
        "pyyaml>=5.4",
        "rosbags>=0.11",
        "safetensors>=0.4",
        "scikit-image>=0.19",
        "scipy>=1.8",
        "SimpleITK>=2.2",
        "threadpoolctl>=3",
        "torch>=2.4",
        "tqdm>=4.60",
        "transforms3d>=0.4.2",
        "trimesh>=4.6",
        "trimesh<5; python_version < '3.11'",  # 5 does not load with Humble's numpy
        "vtk>=9.2",
        "zstandard>=0.20",
    ],
    extras_require={
        # torch needs setuptools 77 or later, which needs a newer packaging than Ubuntu has. colcon refuses 80.
        "colcon": ["packaging>=24.2", "setuptools<80"],
        "test": ["grimp", "hypothesis", "pytest>=7", "pytest-xdist", "wheel", "triton; sys_platform == 'linux'"],
        "lint": ["import-linter", "mypy", "ruff", "types-PyYAML"],
    },
    entry_points={
        "console_scripts": [
            f"pointtta = {name}.cli.main:main",
            f"completion_node = {name}.nodes.main:completion_node",
            f"registration_node = {name}.nodes.main:registration_node",
            f"demo_node = {name}.nodes.main:demo_node",
        ]
    },
)

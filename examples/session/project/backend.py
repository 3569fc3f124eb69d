"""The least that pip needs from a build backend."""

import zipfile
from pathlib import Path

INFO = "docsearch-1.0.dist-info"


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    name = "docsearch-1.0-py3-none-any.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w", strict_timestamps=False) as wheel:
        for source in sorted(Path("docsearch").glob("*.py")):
            wheel.write(source)
        wheel.writestr(f"{INFO}/METADATA", "Metadata-Version: 2.1\nName: docsearch\nVersion: 1.0\n")
        wheel.writestr(f"{INFO}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{INFO}/RECORD", "".join(f"{path},,\n" for path in wheel.namelist()))
    return name

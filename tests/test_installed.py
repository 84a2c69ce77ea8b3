import os
import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder

from losslab.config.compose import CONF
from tests.running import OWN, ROOT, results, small


def test_the_wheel_has_every_config_and_trains_in_any_folder(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".yaml")}
    assert packed == {f"losslab/conf/{file.relative_to(CONF)}" for file in CONF.rglob("*.yaml")}

    site = tmp_path / "site"
    install = ["install", "--quiet", "--no-deps", "--no-index", "--no-compile", "--target", site, wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "check": True, "text": True}
    where = "from losslab.config.compose import CONF; print(CONF)"
    assert subprocess.run([sys.executable, "-c", where], stdout=subprocess.PIPE, **options).stdout.startswith(
        str(site)
    )
    subprocess.run([site / "bin" / "losslab", "train", "--config-dir", OWN, *small("loss=unruly")], **options)
    assert [result["status"] for result in results(tmp_path / "outputs").values()] == ["finished"]

import io
import re
from base64 import b64decode

import numpy as np
from PIL import Image, ImageOps

from losslab import cli
from losslab.data.images import Preprocessing
from tests.data.samples import save_all, scene


def test_the_page_shows_the_classes_the_networks_view_the_copies_and_what_was_skipped(tmp_path, capsys):
    images = {f"{['<b>', 'dog'][seed % 2]}/{seed}.png": scene(seed).resize((80, 30)) for seed in range(30)}
    images["dog/mirrored.png"] = ImageOps.mirror(images["<b>/0.png"])
    root = save_all(tmp_path / "photos", images)
    (root / "dog" / "<i>.txt").touch()
    out = tmp_path / "page.html"
    assert cli.run(["data", "data=folder", f"data.root={root}", "data.image_size=24", "--out", str(out)]) == 0
    assert re.search(r"photos: 2 classes.*\n.*by class: (dog|<b>) 1\d, ", capsys.readouterr().out)
    page = out.read_text(encoding="utf-8")
    assert "<td>&lt;b&gt;</td>" in page
    assert "dog/&lt;i&gt;.txt" in page.partition("Skipped</h3>")[2]
    assert "dog/mirrored.png" in page.partition("conflicting labels")[2]
    shown = re.findall(r'base64,([^"]*)"><figcaption><b></b> (dog/\d+\.png)', page)
    assert len(shown) >= 7
    for content, name in shown:
        seen = np.asarray(Image.open(io.BytesIO(b64decode(content))))
        assert np.array_equal(seen, Preprocessing.configured(24).load(root / name))

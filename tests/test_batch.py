"""lrca batch: resuming, failing alone, and Slurm (run it under .ci/slurm)."""
import csv
import os
import re
import resource
import shutil
import subprocess
import time
from pathlib import Path

import pytest

STARS = Path(__file__).parent.parent / "testdata/stars.fits"
QUICK = "--transport none --harmonics 1 --sampling 1 --diffusion 0 --centres fixed"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_list(count):
    for i in range(count):
        shutil.copy(STARS, f"e{i}.fits")
    Path("list").write_text("".join(f"e{i}.fits {QUICK} --reserve 0.5 --seed {i}\n" for i in range(count)))


def read_summary(directory="out"):
    with open(Path(directory, "summary.csv"), newline="") as file:
        return list(csv.DictReader(file))


def read_models(directory="out", read=Path.read_bytes):
    return {path.name: read(path) for path in Path(directory).glob("*.fits")}


def read_file_identities():
    return read_models(read=lambda path: (path.stat().st_ino, path.stat().st_mtime_ns))


def test_a_rerun_redoes_only_what_changed(lrca):
    make_list(6)
    lrca("batch", "list", "-o", "out")
    lrca("fit", *Path("list").read_text().splitlines()[5].split(), "-o", "alone.fits")
    assert read_models()["e5-model.fits"] == Path("alone.fits").read_bytes()
    before = read_file_identities()
    Path("e0.fits").touch()
    Path("e1.fits").write_bytes(STARS.read_bytes() + bytes(2880))
    Path("out/e2-model.fits").write_bytes(b"spoilt")
    Path("list").write_text("# a new first line\n" + Path("list").read_text().replace("--seed 3", "--seed 33"))
    assert "6 done (3 of them earlier)" in lrca("batch", "list", "-o", "out").stdout
    assert {name for name, now in read_file_identities().items() if now != before[name]} == {f"e{i}-model.fits" for i in (1, 2, 3)}


def test_bad_lines_fail_alone_and_text_stays_text(lrca):
    shutil.copy(STARS, "=cmd $(x), 1.fits")
    Path("cut.fits").write_bytes(STARS.read_bytes()[:9000])
    lines = {
        f"'=cmd $(x), 1.fits' {QUICK}": "", "cut.fits": "truncated", "absent.fits": "no such file", "cut.fits --help": "unknown flag",
        "'open": "quotation", f"{STARS} -o ../up.fits": "bare file name", f"{STARS} -o cut.fits": "an input of line",
        f"{STARS} {QUICK} -o a.fits": "", f"{STARS} -o a.fits": "the model of line 8",
    }
    Path("list").write_bytes(("\ufeff" + "\r\n".join(lines) + "\r\n\r\n").encode())
    assert "7 of 9 exposures are not done" in lrca("batch", "list", "-o", ".", status=1).stderr
    rows = read_summary(".")
    for row, cause in zip(rows, lines.values(), strict=True):
        assert row["status"] == ("failed" if cause else "done") and cause in row["message"], row
    assert rows[0]["model"] == "'=cmd $(x), 1-model.fits"
    assert Path("=cmd $(x), 1-model.fits").exists()


def test_kill_9_loses_only_the_unfinished(lrca):
    make_list(20)
    with subprocess.Popen([lrca.path, "batch", "list", "-o", "out"], stderr=subprocess.DEVNULL) as run:
        while len(read_models()) < 5 and run.poll() is None:
            time.sleep(0.002)
        run.kill()
    lrca("info", *Path("out").glob("*.fits"))
    lrca("batch", "list", "-o", "out", "--status", status=1)
    before = read_file_identities()
    done = [row["model"] for row in read_summary() if row["status"] == "done"]
    assert f"20 done ({len(done)} of them earlier)" in lrca("batch", "list", "-o", "out").stdout
    assert all(read_file_identities()[name] == before[name] for name in done)
    assert not list(Path("out").rglob("*.tmp"))


def test_a_full_disk_leaves_no_partial_model(lrca):
    make_list(3)
    lrca("batch", "list", "-o", "out", status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)))
    assert [row["status"] for row in read_summary()] == ["failed"] * 3
    assert not read_models() and not list(Path("out").rglob("*.tmp"))
    lrca("batch", "list", "-o", "out")
    assert len(read_models()) == 3


def test_second_list_keeps_the_model_of_another_exposure(lrca):
    for night in ("n1", "n2"):
        Path(night).mkdir()
        shutil.copy(STARS, f"{night}/s.fits")
        Path(f"{night}.txt").write_text(f"{night}/s.fits {QUICK}\n{night}/s.fits {QUICK} -o named.fits\n")
    lrca("batch", "n1.txt", "-o", "out")
    before = read_file_identities()
    assert "named.fits is the model of ../n1/s.fits" in lrca("batch", "n2.txt", "-o", "out", status=1).stderr
    assert len(read_models()) == 3 and before.items() < read_file_identities().items()
    assert "2 done (2 of them earlier)" in lrca("batch", "n1.txt", "-o", "out").stdout
    assert "2 done (1 of them earlier)" in lrca("batch", "n2.txt", "-o", "out", "--overwrite").stdout


def test_batch_keeps_files_of_other_kinds(lrca):
    make_list(1)
    Path("out").mkdir()
    shutil.copy(STARS, "out/e0-model.fits")
    Path("out/summary.csv").write_text("night,seeing\n")
    assert "--overwrite" in lrca("batch", "list", "-o", "out", status=1).stderr
    Path("out/summary.csv").unlink()
    assert "it holds a star file" in lrca("batch", "list", "-o", "out", status=1).stderr
    assert read_models() == {"e0-model.fits": STARS.read_bytes()}


def test_concurrent_batches_fit_each_exposure_once(lrca):
    make_list(10)
    runs = [subprocess.Popen([lrca.path, "batch", "list", "-o", "out"], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    reused = [re.search(r"10 done(?: \((\d+) of)?", run.communicate()[0])[1] or 0 for run in runs]
    assert [run.returncode for run in runs] == [0, 0] and sum(map(int, reused)) == 10


@pytest.mark.skipif("LRCA_TEST_SLURM" not in os.environ, reason="needs the private Slurm of .ci/slurm")
def test_slurm_gives_the_same_200_models(lrca):
    make_list(200)
    with open("list", "a") as file:
        file.write("absent.fits\n")
    directory = "it's 100%j $(here)"
    lrca("batch", "list", "-o", "out", status=1)
    assert "200 done, 1 failed" in lrca("batch", "list", "-o", directory, "--slurm", "--wait", "--tasks", 4,
                                        "--sbatch=--array=%2", "--sbatch=--quiet", status=1, timeout=300).stdout
    assert len(set(read_models().values())) == 200
    assert read_models(directory) == read_models()
    assert [{**row, "seconds": 0} for row in read_summary(directory)] == [{**row, "seconds": 0} for row in read_summary()]

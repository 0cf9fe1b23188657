"""The commands on images, with `--model conv`."""

import io
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from naive_images import make_bar_images
from PIL import Image

from netlet import ConvClassifier, load

(X_TRAIN, Y_TRAIN), (X_TEST, Y_TEST) = make_bar_images(120), make_bar_images(20, seed=1)
TRAIN = "train --model conv --filters 8 --epochs 20 --out"


@pytest.fixture
def run_command(tmp_path, netlet):
    """Write labeled PNG files to the directories `training` and `new`, and return the `netlet` fixture."""
    for directory, images, labels in [("training", X_TRAIN, Y_TRAIN), ("new", X_TEST, Y_TEST)]:
        for index, (image, label) in enumerate(zip(images, labels, strict=True)):
            (tmp_path / directory / label).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(f"{directory}/{label}/{index:03}.png")
    return netlet


def test_image_directory_supports_train_predict_and_evaluate(run_command, tmp_path):
    assert "Held-out score (12 images)" in run_command(f"{TRAIN} m training --shift 1 --flip").out
    predictions = pl.read_csv(io.StringIO(run_command("predict m new").out))
    assert predictions.columns == ["file", "prediction", "p_across", "p_down"]
    assert [file.split("/")[0] for file in predictions["file"]] == predictions["prediction"].to_list()
    np.testing.assert_allclose(predictions[:10, 2:], load("m").predict_proba(X_TEST[::2]), atol=1e-5)
    assert json.loads(run_command("evaluate m new --json").out)["accuracy"] == 1

    Image.fromarray(X_TEST[1]).convert("RGB").resize((33, 25)).save("large.jpg")
    assert "large.jpg,down," in run_command("predict m large.jpg").out
    assert "large.jpg,across," in run_command("predict m large.jpg --threshold 1").out
    (tmp_path / "new" / "down").rename("new/up")
    output = run_command("evaluate m new --json")
    assert json.loads(output.out)["accuracy"] == pytest.approx(0.5)
    assert "unseen" in output.err


def test_npz_input_gives_same_model_file_at_any_thread_count(run_command, tmp_path):
    np.savez(
        "a.npz",
        x_train=X_TRAIN,
        y_train=(Y_TRAIN == "down") + 3,
        x_test=X_TEST,
        y_test=(Y_TEST == "down") + 3,
    )
    run_command(f"{TRAIN} m a.npz --jobs 1")
    run_command(f"{TRAIN} again a.npz --jobs 2")
    assert (tmp_path / "m").read_bytes() == (tmp_path / "again").read_bytes()
    assert run_command("predict m a.npz").out.startswith("prediction,p_3,p_4\n3,")
    scores = json.loads(run_command("evaluate m a.npz --json").out)
    assert (scores["rows"], scores["accuracy"]) == (20, 1)


def test_idx_images_are_paired_with_their_label_file(netlet, tmp_path):
    for split, images, labels in [("train", X_TRAIN, Y_TRAIN), ("t10k", X_TEST, Y_TEST)]:
        for name, array in [("images-idx3", images), ("labels-idx1", np.uint8(labels == "down"))]:
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (tmp_path / f"{split}-{name}-ubyte").write_bytes(header + array.tobytes())
    netlet(f"{TRAIN} m train-images-idx3-ubyte")
    scores = json.loads(netlet("evaluate m t10k-images-idx3-ubyte --json").out)
    assert (scores["rows"], scores["accuracy"]) == (20, 1)


def test_estimator_fitted_to_unit_range_pixels_accepts_image_files(run_command):
    ConvClassifier(filters=8, epochs=20, random_state=0).fit(X_TRAIN / 255, Y_TRAIN).save("m")
    assert json.loads(run_command("evaluate m new --json").out)["accuracy"] == 1


def test_usage_errors_print_one_line(run_command, tmp_path):
    run_command(f"{TRAIN} m training --epochs 1")
    np.save("small.npy", X_TRAIN[:, :5])
    (tmp_path / "new" / "down" / "broken.png").write_text("not an image")
    for command, expected_message in {
        f"{TRAIN} out new": "new/down/broken.png",
        "predict m new": "new/down/broken.png",
        "predict m small.npy": "takes images of the shape (10, 10, 1)",
        "predict m absent": "cannot read absent",
        "predict m training --interval 0.9": "--interval does not apply",
        f"{TRAIN} out training --drop a": "--drop does not apply",
        f"{TRAIN} out training --sheet 1": "--sheet does not apply",
        f"{TRAIN} out training --task regression": "supports only classification",
        "train training --out out": "add --model conv",
        "train a.csv --target y --flip --out out": "--flip does not apply",
    }.items():
        error = run_command(command, 2).err
        assert (expected_message in error, error.count("\n")) == (True, 1), error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("output_path", "data_arguments"),
    [
        ("labels.npy", "images.npy"),
        ("y.npy", "images.npy --target y.npy"),
        ("training/down/001.png", "training"),
    ],
)
def test_train_does_not_overwrite_labels_or_images(run_command, tmp_path, output_path, data_arguments):
    for name, array in {"images": X_TRAIN, "labels": Y_TRAIN, "y": Y_TRAIN}.items():
        np.save(name, array)
    original_bytes = (tmp_path / output_path).read_bytes()
    (tmp_path / "link").symlink_to(output_path)  # the real path may be rejected for its suffix first
    assert "would overwrite the input" in run_command(f"{TRAIN} link {data_arguments}", 2).err
    assert output_path in run_command(f"{TRAIN} {output_path} {data_arguments}", 2).err
    assert (tmp_path / output_path).read_bytes() == original_bytes


def test_image_commands_do_not_import_sklearn(run_command):
    program = f"""
import contextlib, sys
from netlet.cli import main
for command in "{TRAIN} m training", "evaluate m new":
    with contextlib.suppress(SystemExit):
        main(command.split())
sys.exit("sklearn" in sys.modules)"""
    assert "accuracy" in subprocess.check_output([sys.executable, "-c", program], text=True)

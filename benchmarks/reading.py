"""Reading a stack into a float32 matrix, beside the library of its format."""

import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import av
import h5py
import numpy as np
import scipy.io
import tifffile
import zarr
from astropy.io import fits
from spectral.io import envi

from benchmarks import common
from nmfimg.outputs.ownership import input_sha256
from nmfimg.pipeline.settings import Settings
from nmfimg.pipeline.stack import read_stack
from nmfimg.pipeline.stack_files import StackFiles


def ours(path):
    with ExitStack() as keeper:
        settings = Settings(max_pixels=10**10, color=path.suffix == ".mp4")
        return read_stack(StackFiles([path], settings, keeper), None)


def theirs(load, path):
    return np.ascontiguousarray(load(path), np.float32)


def appended(path, stack, **options):
    with tifffile.TiffWriter(path) as writer:
        for page in stack:
            writer.write(page, **options)


def save_mat(path, stack):
    scipy.io.savemat(path, {"stack": np.moveaxis(stack, 0, 2)})


def load_mat(path):
    return np.moveaxis(scipy.io.loadmat(path)["stack"], 2, 0)


def save_envi(path, stack):
    envi.save_image(str(path), np.moveaxis(stack, 0, 2))


def load_envi(path):
    return np.moveaxis(envi.open(path)[:, :, :], 2, 0)


def save_zarr(path, stack):
    zarr.create_array(path, data=stack)


def save_hdf5(path, stack):
    with h5py.File(path, "w") as file:
        file.create_dataset("stack", data=stack, compression="gzip")


def save_video(path, stack):
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", rate=25)
        stream.codec_context.height, stream.codec_context.width = stack.shape[1:]
        for frame in (stack >> 4).astype(np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode())


def load_video(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def all_pages(path):
    return tifffile.imread(path, key=slice(None))


def run(data, out):
    photo = (common.gray(common.kodak(data)[1]) * 4000).astype(np.uint16)
    large = np.stack([photo[shift : shift + 256, :256] for shift in range(200)] * 4)
    small = np.tile(large[:, :32, :32], (20, 1, 1))
    imagej = partial(tifffile.imwrite, imagej=True)
    deflated, plain = (
        partial(tifffile.imwrite, compression="zlib"),
        partial(appended, metadata=None),
    )
    cases = [
        ("16,000 appended pages of 32×32", "a.tif", appended, all_pages, small),
        ("the same, with no descriptions", "b.tif", plain, all_pages, small),
        ("ImageJ", "c.tif", imagej, tifffile.imread, large),
        ("OME, deflated", "d.ome.tif", deflated, tifffile.imread, large),
        ("`.npy`", "e.npy", np.save, np.load, large),
        ("`.mat`", "f.mat", save_mat, load_mat, large),
        ("FITS", "g.fits", fits.writeto, fits.getdata, large),
        ("ENVI", "h.hdr", save_envi, load_envi, large),
        ("HDF5, gzip", "i.h5", save_hdf5, lambda path: h5py.File(path)["stack"][:], large),
        ("Zarr", "j.zarr", save_zarr, lambda path: zarr.open(path)[:], large),
        ("MP4, in colour", "k.mp4", save_video, load_video, large),
    ]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for label, name, save, load, stack in cases:
            save(path := Path(folder, name), stack)
            runs = partial(ours, path), partial(input_sha256, path), partial(theirs, load, path)
            own, hashing, peer = common.side_by_side(*runs, repeats=5)
            times = (f"{seconds:.3f} s" for seconds in (own - hashing, peer))
            rows.append([label, *times, f"{(own - hashing) / peer:.2f}×", f"{hashing:.3f} s"])
    header = ["800 frames of 256×256, unless stated", "nmfimg", "its library", "ratio", "hashing"]
    common.table(header, rows)

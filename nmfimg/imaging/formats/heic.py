"""HEIC, through pillow-heif. It is an extra because its wheels are under the GPL."""

from dataclasses import replace

import numpy as np
import pillow_heif

from nmfimg.imaging.dataset import Dataset, Page
from nmfimg.imaging.formats import Source, check_coded_sizes
from nmfimg.imaging.formats.pillow import frames_dataset, picture_page
from nmfimg.imaging.picture import Metadata


def datasets(source: Source) -> list[Dataset]:
    check_coded_sizes(source)
    images = pillow_heif.open_heif(source.file, convert_hdr_to_8bit=False, hdr_to_16bit=False)

    def page(frame: int) -> Page:
        image = images[frame]  # libheif has turned it upright already.
        metadata = Metadata(profile=image.info.get("icc_profile"))
        highest = 2 ** image.info["bit_depth"] - 1
        page = picture_page(np.asarray(image), highest=highest, metadata=metadata)
        return replace(page, alpha="premultiplied") if image.premultiplied_alpha else page

    def pixels(frame: int) -> int:
        return int(images[frame].size[0] * images[frame].size[1])

    (width, height), samples = images[0].size, len(images[0].mode.partition(";")[0])
    return [frames_dataset(len(images), (height, width, samples), page, page_pixels=pixels)]

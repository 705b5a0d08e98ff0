"""Video, through PyAV."""

import math
from collections.abc import Iterator
from typing import Any

import av

from nmfimg.errors import InputError
from nmfimg.imaging.dataset import Coordinates, Dataset, Page
from nmfimg.imaging.formats import FramesInOrder, Source, cut_short, damaged, too_large
from nmfimg.imaging.formats.pillow import frames_dataset, picture_page

# No playlist or other container that could name further files or hosts.
_OPTIONS = {"format_whitelist": "mov,avi,matroska,ogg,flv,asf,mpeg,mpegts,mpegvideo,yuv4mpegpipe"}
_ORIENTATION_OF_TURN = {90: 8, 180: 3, 270: 6}
# A stream may end this much before its container says: not every packet states its duration.
_SLACK_SECONDS, _SLACK_FRAMES = 0.25, 1.5


def datasets(source: Source) -> list[Dataset]:
    return [_Video(source).dataset]


class _Video:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._frames = FramesInOrder(self._decoded)
        with self._opened() as container:
            if not container.streams.video:
                raise InputError("holds no video")
            stream = container.streams.video[0]
            if not (codec := stream.codec_context):
                raise damaged("video", " (no decoder for its codec)")
            if codec.width * codec.height > source.max_pixels:
                raise too_large(source.max_pixels)
            if not codec.format:
                raise damaged("video")
            times = _frame_times(container, stream)
            components = codec.format.components
            is_deep, is_gray = components[0].bits > 8, codec.format.name.startswith("gray")
            self._format = (("rgb24", "rgb48le"), ("gray", "gray16le"))[is_gray][is_deep]
            shape = codec.height, codec.width, 1 if is_gray else 3
        seconds = Coordinates("time", "s", [time - times[0] for time in times])
        is_timed = len(times) > 1 and all(map(math.isfinite, times))
        self.dataset = frames_dataset(len(times), shape, self._page)
        self.dataset.coordinates = {0: seconds} if is_timed else {}

    def _opened(self) -> Any:
        self._source.file.seek(0)
        return av.open(self._source.file, "r", container_options=_OPTIONS)

    def _page(self, index: int) -> Page:
        frame = self._frames.get(index)
        if frame is None or frame.is_corrupt:
            raise damaged("video", f" (at frame {index})")
        orientation = _ORIENTATION_OF_TURN.get(frame.rotation % 360, 1)
        return picture_page(frame.to_ndarray(format=self._format), orientation=orientation)

    def _decoded(self) -> Iterator[Any]:
        with self._opened() as container:
            yield from container.decode(video=0)


def _frame_times(container: Any, stream: Any) -> list[float]:
    """From the packets, which need no decoding."""
    times, stored, end, has_begun = [], 0, 0.0, False
    for packet in container.demux():
        if packet.size:
            stamp = packet.pts if packet.pts is not None else packet.dts
            time = math.nan if stamp is None else float(stamp * packet.time_base)
            end = max(end, time + float((packet.duration or 0) * packet.time_base))
            if packet.stream is stream:
                if packet.is_corrupt:
                    raise cut_short("video")
                stored += 1
                has_begun |= packet.is_keyframe  # No decoder can show what comes before.
                times += [time] if has_begun and not packet.is_discard else []
    slack = max(_SLACK_SECONDS, _SLACK_FRAMES * end / max(stored, 1))
    ends_early = end < (container.duration or 0) / av.time_base - slack
    # An AVI counts frames that it leaves out as repeats, so its count alone proves nothing.
    if not times or ends_early or (stored < stream.frames and "mov" in container.format.name):
        raise cut_short("video")
    return sorted(times)

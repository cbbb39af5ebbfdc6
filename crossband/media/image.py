"""Reading and writing image files."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps

from crossband.errors import InputError
from crossband.media.sample import Levels, Sample

SCALE = 255
SIZE = 299
MAX_MEGAPIXELS = 120
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "HEIF", "PPM")

pillow_heif.register_heif_opener()


def is_image(path: Path) -> bool:
    try:
        Image.open(path, formats=_FORMATS).close()
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    return True


def _to_srgb(image: Image.Image) -> Image.Image:
    """The picture as a viewer shows it on a white page."""
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I") or image.mode == "F":  # Pillow's own conversion would clip
        grey = np.asarray(image, np.float32)
        peak = 1 if image.mode == "F" and grey.max() <= 1 else 65_535
        image = Image.fromarray(np.rint(grey * (SCALE / peak)).clip(0, SCALE).astype(np.uint8))
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if profile:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        mode = {"GRAY": "L", "CMYK": "CMYK"}.get(source.profile.xcolor_space.strip(), "RGB")
        srgb = ImageCms.createProfile("sRGB")
        image = ImageCms.buildTransform(source, srgb, mode, "RGB").apply(image.convert(mode))
    page = Image.new("RGB", image.size, "white")
    page.paste(image.convert("RGB"), mask=alpha)
    return page


def read(path: Path, start: float | None = None) -> Sample:
    """The central square of the picture, upright and in sRGB, at 299×299."""
    try:
        with Image.open(path, formats=_FORMATS) as file:
            if file.width * file.height > MAX_MEGAPIXELS * 1e6:
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(file, in_place=True)
            image = _to_srgb(file)
    except Image.DecompressionBombError:
        limit = f"the limit of {MAX_MEGAPIXELS} megapixels"
        raise InputError(f"{path.name}: larger than {limit}") from None
    except (OSError, SyntaxError, EOFError, ValueError, ImageCms.PyCMSError) as error:
        raise InputError(f"{path.name}: is damaged or is not an image file") from error
    notes = []
    if image.size != (SIZE, SIZE):
        part = "" if image.width == image.height else "the central square of "
        notes.append(f"{part}{image.width}×{image.height} resized to {SIZE}×{SIZE}")
        image = ImageOps.fit(image, (SIZE, SIZE), Image.Resampling.BICUBIC)
    return Sample(path, np.array(image).transpose(2, 0, 1).copy(), tuple(notes))


def encode(levels: Levels) -> bytes:
    """A PNG file that holds exactly these pixels, and no metadata."""
    file = io.BytesIO()
    Image.fromarray(levels.transpose(1, 2, 0)).save(file, "PNG", compress_level=1)
    return file.getvalue()

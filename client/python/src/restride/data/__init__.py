"""Data sets on a restride server, and the loader that turns them into batches."""

from restride.data._computed import Computed
from restride.data._image_folder import ImageFolder
from restride.data._loader import Loader
from restride.data._samples import Samples
from restride.data._web_dataset import WebDataset

__all__ = ["Computed", "ImageFolder", "Loader", "Samples", "WebDataset"]

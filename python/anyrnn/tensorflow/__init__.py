"""Importing this gives TensorFlow its CudnnRNN kernels, and speeds up Keras's recurrent layers."""

from types import ModuleType

import tensorflow as tf
import wrapt

from . import _keras2, _keras3
from ._routing import has_foreign_gpu, stock, version_of

__all__ = ["stock"]


def _route(keras: ModuleType) -> None:
    (_keras2 if version_of(keras) < (3, 0) else _keras3).route(keras)


# A graph from Keras 2 has two bodies for each GRU, and this optimizer picks the one with CudnnRNN
# for any GPU. If a build without CUDA made the graph, that body has two gates in each other's
# places, which no kernel can tell. The other body is right everywhere.
if has_foreign_gpu():
    tf.config.optimizer.set_experimental_options({"implementation_selector": False})

# Each is routed now if it has been imported, and otherwise when it is. TensorFlow requires wrapt.
wrapt.register_post_import_hook(_route, "keras")
wrapt.register_post_import_hook(_route, "tf_keras")

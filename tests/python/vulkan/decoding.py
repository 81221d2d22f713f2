"""Decodes as onnxruntime-genai does, with each past and its present bound to one value."""

import numpy as np

from sardonyx import OrtValue
from vulkan.on_device import copies_of


class Decoder:
    """For a model that genai's builder makes. `cache` is the shape of each layer's keys and values."""

    def __init__(self, loaded, device, cache):
        self.loaded, self.binding, self.length = loaded, loaded.io_binding(), 0
        self.binding.bind_output("logits")
        self.caches = []
        for name in (output.name for output in loaded.get_outputs()[1:]):
            self.caches.append(OrtValue.ortvalue_from_shape_and_type(cache, np.float32, device))
            self.binding.bind_ortvalue_input(name.replace("present", "past_key_values"), self.caches[-1])
            self.binding.bind_ortvalue_output(name, self.caches[-1])

    def step(self, ids):
        """Returns the logits. Sets `given` to the bytes of the ids and mask, and `copied`."""
        self.length += ids.shape[1]
        mask = np.ones((len(ids), self.length), np.int64)
        self.binding.bind_cpu_input("input_ids", ids)
        self.binding.bind_cpu_input("attention_mask", mask)
        with copies_of(self.loaded) as self.copied:
            self.loaded.run_with_iobinding(self.binding)
        self.given = ids.nbytes + mask.nbytes
        return self.binding.get_outputs()[0].numpy()

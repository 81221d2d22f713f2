"""Files from the Hugging Face hub."""

from dataclasses import dataclass
from pathlib import Path

from zoo.cache import ZooError, cache_root


@dataclass(frozen=True)
class HubFile:
    repository: str
    name: str
    needs_export = False

    def path(self) -> Path:
        folder = cache_root() / "hub" / self.repository
        if not (folder / self.name).exists():
            # Imported late so that a process that measures memory does not carry an HTTP client.
            from huggingface_hub import hf_hub_download

            try:
                hf_hub_download(self.repository, self.name, local_dir=folder)
            except OSError as error:
                raise ZooError(f"Downloading {self.name} from {self.repository} failed: {error}") from error
        return folder / self.name

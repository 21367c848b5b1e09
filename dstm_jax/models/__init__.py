"""What is believed: priors and their NumPyro declarations."""

import lazy_loader

__getattr__, _, _ = lazy_loader.attach(__name__, submodules=["proximal"])

//! PyTorch under torchrun.

"""Models and recipes that are small enough to train in a test."""

from evfi_bench.training.recipe import TrainingRecipe

SMALL_DSER = {
    "flow_guidance": False,
    "integrated_keyframes": False,
    "attention_window": None,
    "reference_widths": [4, 4],
    "frame_widths": [4] * 4,
    "event_widths": [4] * 4,
    "guide_widths": [4] * 4,
    "offset_widths": [4, 4, 12],
    "aligned_widths": [4] * 3,
    "alignment_blocks": [0] * 3,
    "source_widths": [4] * 3,
    "decoder_widths": [4, 4, 8],
    "convolution_blocks": [0] * 3,
}


def tiny_recipe(**changes):
    values = {
        "model": "dser",
        "preset": "compact",
        "config": SMALL_DSER,
        "data": [{"kind": "synthetic"}],
        "crop": 64,
        "batch_size": 2,
        "steps": 6,
        "optimiser": "muon",
        "learning_rate": 1e-3,
        "checkpoint_every": 2,
        "validation_examples": 0,
    }
    return TrainingRecipe.model_validate(values | changes)

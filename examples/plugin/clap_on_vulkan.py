"""Moves the model labelled "clap" to the GPU, in every program that loads it with Sardonyx.

Install it with `pip install ./examples/plugin`, and see its effect with `sardonyx explain clap.onnx`.
"""

import sardonyx


def register(ctx: sardonyx.PluginContext) -> None:
    ctx.register_onnx_provider(
        "VulkanExecutionProvider",
        {"device_id": 0},
        only_models=["clap"],
        # A workaround for one model on one driver goes here, and reaches no other session.
        session_config_entries={"optimization.disable_specified_optimizers": "ConvActivationFusion"},
    )

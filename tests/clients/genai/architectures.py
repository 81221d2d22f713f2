"""A tiny configuration of each architecture that onnxruntime-genai's builder knows, and what to build."""

from dataclasses import dataclass, field

VOCABULARY = 256
#: The first `PROMPT` go in at once, and the rest one by one.
TOKENS, PROMPT = [3 + i * i % 113 for i in range(61)], 37
COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 256,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


@dataclass
class Architecture:
    #: The class in transformers that holds the weights.
    weights: str
    config: dict = field(default_factory=dict)
    #: For a class with a tower for images, whose `config` is that of the text.
    vision: dict | None = None
    #: The builder's name for it, if its code comes with its checkpoints and transformers has only its like.
    label: str | None = None
    #: Settings that the builder reads as older releases of transformers spelled them.
    respelled: dict = field(default_factory=dict)
    #: Options for each of its builds.
    options: dict = field(default_factory=dict)


WINDOWS = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 64}
# The prompt is shorter than the original context, and decoding goes past it.
LONG_ROPE = {
    "original_max_position_embeddings": 48,
    "rope_parameters": {
        "rope_type": "longrope",
        "type": "longrope",
        "rope_theta": 10_000.0,
        "short_factor": [1 + i / 64 for i in range(16)],
        "long_factor": [1 + i / 4 for i in range(16)],
    },
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500_000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
GEMMA3_ROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6}, "rope_local_base_freq": 1e4}
GEMMA4_HEADS = {
    "allow_global_per_layer_attribute_access": True,
    "global_head_dim": 64,
    "num_global_key_value_heads": 1,
}
GEMMA4 = {**WINDOWS, **GEMMA4_HEADS, "attention_k_eq_v": True, "hidden_size_per_layer_input": 0}
LFM2 = {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False}
QWEN3_5 = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 10_000.0,
        "partial_rotary_factor": 0.5,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
}
PHI3_SMALL = {
    "hidden_act": "gegelu",
    "gegelu_limit": 2.0,
    "layer_norm_epsilon": 1e-5,
    "mup_embedding_multiplier": 2.0,
    "mup_width_multiplier": 2.0,
    "mup_use_scaling": True,
    "mup_attn_multiplier": 4.0,
    "dense_attention_every_n_layers": 2,
    "blocksparse_block_size": 16,
    "blocksparse_num_local_blocks": 1,
    "blocksparse_vert_stride": 2,
}
WHISPER = {
    "num_key_value_heads": 4,
    "decoder_layers": 2,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 192,
    "decoder_ffn_dim": 192,
    "decoder_start_token_id": 1,
    "begin_suppress_tokens": None,
}
TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
QWEN_TOWER = {"hidden_size": 32, "intermediate_size": 32, "depth": 1, "num_heads": 2, "out_hidden_size": 128}


def multimodal_rope(**options):
    return {
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": 10_000.0,
            "mrope_section": [6, 5, 5],
            **options,
        }
    }


# The builder makes PhiMoE for CUDA alone, and fails on Phi-3-small's long context and on SmolLM3's layers
# without rotation. LFM2-Audio's decoder is LFM2's, and Phi-4-multimodal's is Phi-3-vision's with an adapter.
ARCHITECTURES = {
    "chatglm": Architecture("GlmForCausalLM", label="ChatGLMModel"),
    "ernie": Architecture("Ernie4_5ForCausalLM"),
    "gemma": Architecture("GemmaForCausalLM"),
    "gemma2": Architecture("Gemma2ForCausalLM", {**WINDOWS, "attn_logit_softcapping": 2.0}),
    "gemma3": Architecture("Gemma3ForCausalLM", WINDOWS, respelled=GEMMA3_ROPE),
    "gemma3-vision": Architecture("Gemma3ForConditionalGeneration", WINDOWS, TOWER, respelled=GEMMA3_ROPE),
    "gemma4": Architecture("Gemma4UnifiedForConditionalGeneration", GEMMA4, {}, respelled=GEMMA4_HEADS),
    "gemma4-moe": Architecture(
        "Gemma4ForConditionalGeneration",
        {
            **GEMMA4,
            "enable_moe_block": True,
            "num_experts": 6,
            "top_k_experts": 2,
            "moe_intermediate_size": 64,
        },
        {},
        respelled=GEMMA4_HEADS,
    ),
    "gpt-oss": Architecture(
        "GptOssForCausalLM", {**WINDOWS, "num_local_experts": 6, "num_experts_per_tok": 2}
    ),
    "granite": Architecture("GraniteForCausalLM", {"residual_multiplier": 0.5, "logits_scaling": 2.0}),
    "granite-moe": Architecture(
        "GraniteMoeHybridForCausalLM",
        {
            "layer_types": ["attention"] * 2,
            "num_local_experts": 6,
            "num_experts_per_tok": 2,
            "shared_intermediate_size": 64,
            "position_embedding_type": "rope",
        },
    ),
    "hunyuan": Architecture("HunYuanDenseV1ForCausalLM"),
    "internlm2": Architecture("LlamaForCausalLM", label="InternLM2ForCausalLM"),
    "lfm2": Architecture("Lfm2ForCausalLM", LFM2),
    "lfm2-moe": Architecture(
        "Lfm2MoeForCausalLM", {**LFM2, **EXPERTS, "num_experts": 6, "num_dense_layers": 0}
    ),
    "lfm2-vision": Architecture("Lfm2VlForConditionalGeneration", LFM2, TOWER),
    "llama": Architecture("LlamaForCausalLM", {"rope_parameters": LLAMA3_ROPE}),
    "llama-tied": Architecture("LlamaForCausalLM", {"tie_word_embeddings": True}),
    # By default genai gives it a cache of one window, and the builder does not tell the operator so.
    "mistral": Architecture(
        "MistralForCausalLM", {"sliding_window": 16}, options={"windowed_kv_cache": "false"}
    ),
    "mistral3": Architecture("Mistral3ForConditionalGeneration", {"sliding_window": None}, TOWER),
    "nemotron": Architecture("NemotronForCausalLM"),
    "olmo": Architecture("OlmoForCausalLM"),
    "phi": Architecture("PhiForCausalLM"),
    "phi3": Architecture("Phi3ForCausalLM", {"original_max_position_embeddings": 256}),
    "phi3-long": Architecture("Phi3ForCausalLM", LONG_ROPE),
    "phi3-small": Architecture(
        "Phi3SmallForCausalLM", {**PHI3_SMALL, "original_max_position_embeddings": 256}
    ),
    "phi3-vision": Architecture("Phi3ForCausalLM", LONG_ROPE, label="Phi3VForCausalLM"),
    "qwen2": Architecture("Qwen2ForCausalLM"),
    "qwen2.5-vision": Architecture("Qwen2_5_VLForConditionalGeneration", multimodal_rope(), QWEN_TOWER),
    "qwen3": Architecture("Qwen3ForCausalLM"),
    "qwen3-vision": Architecture(
        "Qwen3VLForConditionalGeneration", multimodal_rope(mrope_interleaved=True), QWEN_TOWER
    ),
    "qwen3.5": Architecture("Qwen3_5ForConditionalGeneration", QWEN3_5, QWEN_TOWER),
    "qwen3.5-moe": Architecture(
        "Qwen3_5MoeForConditionalGeneration",
        {**QWEN3_5, **EXPERTS, "num_experts": 6, "shared_expert_intermediate_size": 64},
        QWEN_TOWER,
    ),
    "smollm3": Architecture("SmolLM3ForCausalLM", {"no_rope_layers": [1, 1]}),
    "videochat": Architecture("Qwen2ForCausalLM", label="VideoChatFlashQwenForCausalLM"),
    "whisper": Architecture("WhisperForConditionalGeneration", WHISPER),
}

CACHE_SCHEMES = [f"{kind}_per_{unit}" for kind in ("int8", "int4") for unit in ("tensor", "channel")]

OPTIONS = {
    "llama": [
        "block_size=16",
        "block_size=128 is_symmetric=false",
        "algo_config=rtn",
        "algo_config=k_quant_mixed",
        "op_types_to_quantize=MatMul/Gather",
        "nodes_to_exclude=/lm_head/MatMul",
        "fuse_qkv=false",
        "fuse_mlp_gate_up=true",
        "prune_lm_head=true",
        "include_hidden_states=true",
        "aux_hidden_state_layers=1",
        "adapter_path=adapter",
    ],
    "llama-tied": ["shared_embeddings=false", "algo_config=k_quant_last", "algo_config=rtn"],
    "gpt-oss": ["qmoe_block_size=0", "qmoe_block_size=64"],
    "qwen3.5": ["algo_config=k_quant_linear"],
}

# A build is an architecture, a precision and the builder's extra options, between spaces.

#: ONNX Runtime cannot run these, so transformers says what is right.
WITHOUT_PEER = ["llama fp16"]

#: These round nothing as they run.
EXACT = [
    *(f"{name} fp32" for name in ARCHITECTURES),
    *(f"{name} int4 accuracy_level=1" for name in ARCHITECTURES),
    *(f"{name} int4 accuracy_level=1 {each}" for name, options in OPTIONS.items() for each in options),
    "llama int8 accuracy_level=1",
    "llama fp32 adapter_path=adapter",
    "gemma3 fp32 windowed_kv_cache=false",
    "gpt-oss fp32 windowed_kv_cache=false",
]
#: In these one runtime at least rounds activations or caches, so that the least difference may grow.
ROUNDING = [
    *(f"{name} int4" for name in ARCHITECTURES),
    *(f"llama fp32 kv_cache_quant_scheme={scheme}" for scheme in CACHE_SCHEMES),
    "gemma3 fp32 kv_cache_quant_scheme=int8_per_channel windowed_kv_cache=false",
    "gpt-oss int4 moe_quant_type=int8",
    "llama fp16",
    "llama int8",
    "llama int4 use_qdq=true",
]


def folder_name(build):
    return build.replace(" ", "+").replace("/", "_")

"""Adapters that the real peft wrote."""

import json

import peft
import pytest
import torch
import transformers

import sparsify
from sparsify.models.checkpoint import open_checkpoint
from sparsify.models.loading import load_model
from tests.support.models import save_tiny

IDS = torch.tensor([[0, 7, 9, 30, 2]])


def trained(base, folder, auto_class, config, **options):
    torch.manual_seed(0)
    model = peft.get_peft_model(auto_class.from_pretrained(base, **options), config).eval()
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.detach().add_(0.1 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    return model


def lora(task=None, **options):
    return peft.LoraConfig(task_type=task, r=4, target_modules="all-linear", **options)


@pytest.mark.parametrize(
    ("model_type", "head", "auto_class", "config", "options"),
    [
        ("bert", "encoder", transformers.AutoModel, lora("FEATURE_EXTRACTION", use_dora=True), {}),
        ("bert", "encoder", transformers.AutoModelForSequenceClassification, lora("SEQ_CLS"), {"num_labels": 5}),
        ("modernbert", "masked-lm", transformers.AutoModel, lora(), {}),
        ("modernbert", "masked-lm", transformers.AutoModelForMaskedLM, lora(), {}),
        ("llama", "encoder", transformers.AutoModelForSequenceClassification, lora("SEQ_CLS"), {"num_labels": 3}),
    ],
)
def test_the_merged_model_computes_what_the_adapted_one_does(model_type, head, auto_class, config, options, tmp_path):
    adapted = trained(save_tiny(tmp_path / "base", model_type, head), tmp_path / "lora", auto_class, config, **options)
    checkpoint = open_checkpoint(tmp_path / "lora")
    torch.testing.assert_close(load_model(checkpoint)(IDS)[0], adapted(IDS)[0], atol=1e-4, rtol=1e-4)


def test_a_generators_adapter_is_merged_into_its_body(tmp_path):
    transformers.AutoModelForCausalLM.from_pretrained(save_tiny(tmp_path / "base", "llama")).save_pretrained(
        tmp_path / "base"
    )
    adapted = trained(tmp_path / "base", tmp_path / "lora", transformers.AutoModelForCausalLM, lora("CAUSAL_LM"))
    merged = load_model(open_checkpoint(tmp_path / "lora"))
    torch.testing.assert_close(merged(IDS)[0], adapted.get_base_model().model(IDS)[0], atol=1e-4, rtol=1e-4)


@pytest.fixture
def adapter(tmp_path):
    trained(save_tiny(tmp_path / "base"), tmp_path / "lora", transformers.AutoModel, lora())
    return tmp_path / "lora"


def test_the_pruned_copy_is_a_plain_model_with_its_bases_tokenizer(adapter, tmp_path, texts):
    assert not sparsify.check(adapter).ok
    output = sparsify.prune(adapter, tmp_path / "out", data=texts).output
    assert not list(output.glob("adapter*"))
    assert sparsify.check(output).ok
    near, far = (sparsify.evaluate(output, texts, baseline=x).drift["cosine"] for x in (adapter, tmp_path / "base"))
    assert near > far
    for own in (adapter, tmp_path / "base"):
        with pytest.raises(sparsify.InputError, match="is the input itself"):
            sparsify.prune(adapter, own, force=True)


@pytest.mark.parametrize(("base", "cause"), [("/nowhere/base", "Cannot open the base"), ("one-block", "does not fit")])
def test_a_wrong_base_is_refused(base, cause, adapter, tmp_path):
    save_tiny(tmp_path / "one-block", num_hidden_layers=1)
    settings = json.loads((adapter / "adapter_config.json").read_text())
    (adapter / "adapter_config.json").write_text(json.dumps(settings | {"base_model_name_or_path": base}))
    with pytest.raises(sparsify.InputError, match=cause):
        sparsify.check(adapter)


def test_a_part_of_the_head_that_neither_file_has_is_never_made_up(tmp_path):
    config = peft.LoraConfig(task_type="SEQ_CLS", target_modules=["query_proj"])
    base = save_tiny(tmp_path / "base", "deberta-v2")
    trained(base, tmp_path / "lora", transformers.AutoModelForSequenceClassification, config)
    with pytest.raises(sparsify.InputError, match="missing the weights of pooler"):
        sparsify.prune(tmp_path / "lora", tmp_path / "out")


def test_a_learnt_prompt_is_refused(tmp_path):
    config = peft.PromptTuningConfig(task_type="FEATURE_EXTRACTION", num_virtual_tokens=4)
    trained(save_tiny(tmp_path / "base"), tmp_path / "prompt", transformers.AutoModel, config)
    with pytest.raises(sparsify.InputError, match="learnt prompt"):
        sparsify.check(tmp_path / "prompt")

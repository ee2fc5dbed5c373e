import pytest
import torch
import transformers

import sparsify
from sparsify.asp import ASPCallback
from tests.support.models import is_2_4, read_weights, tiny_model


def test_the_trainer_callback_saves_plain_2_4_checkpoints_and_resumes(tmp_path):
    rows = [{"input_ids": torch.randint(2, 64, (8,)), "labels": index % 3} for index in range(8)]

    def fit(steps, resume):
        arguments = transformers.TrainingArguments(
            tmp_path, max_steps=steps, save_steps=2, learning_rate=1e-2, use_cpu=True, disable_tqdm=True
        )
        trainer = transformers.Trainer(
            tiny_model(head="classification"), arguments, train_dataset=rows, callbacks=[ASPCallback()]
        )
        trainer.train(resume_from_checkpoint=resume)
        return read_weights(tmp_path / f"checkpoint-{steps}")

    early, late = fit(2, None), fit(4, True)
    assert sparsify.check(tmp_path / "checkpoint-4").ok
    assert late.keys() == tiny_model(head="classification").state_dict().keys()
    assert not is_2_4(late["bert.pooler.dense.weight"])
    key = "bert.encoder.layer.0.output.dense.weight"
    assert torch.equal(early[key] == 0, late[key] == 0)
    assert not torch.equal(early[key], late[key])


def fitted(model, folder):
    arguments = transformers.TrainingArguments(folder, max_steps=2, learning_rate=1e-2, use_cpu=True, disable_tqdm=True)
    rows = [{"input_ids": [5, 6, 7], "labels": 0}]
    transformers.Trainer(model, arguments, train_dataset=rows, callbacks=[ASPCallback()]).train()
    return model


def test_a_pruned_model_keeps_its_choice_of_layers(dense_bert, tmp_path, capsys):
    pruned = sparsify.prune(dense_bert, tmp_path / "pruned", exclude="layer.0", include="pooler")
    model = fitted(transformers.AutoModelForSequenceClassification.from_pretrained(pruned.output), tmp_path)
    sparse = [name for name, x in model.named_modules() if isinstance(x, torch.nn.Linear) and is_2_4(x.weight)]
    assert sparse == [layer.name for layer in pruned.layers]
    assert "They stay dense: bert.encoder.layer.0.attention.self.query" in capsys.readouterr().out


class LoraDouble(torch.nn.Module):
    """A test double with the attributes of peft's lora.Linear."""

    def __init__(self, base):
        super().__init__()
        self.base_layer = base.requires_grad_(False)
        self.lora_A = torch.nn.Linear(base.in_features, 16, bias=False)
        self.lora_B = torch.nn.Linear(16, base.out_features, bias=False)

    def forward(self, x):
        return self.base_layer(x) + self.lora_B(self.lora_A(x))


def test_a_model_with_an_adapter_is_refused(tmp_path):
    model = tiny_model(head="classification")
    attention = model.bert.encoder.layer[0].attention.self
    attention.query = LoraDouble(attention.query)
    with pytest.raises(sparsify.InputError, match=r"query has an adapter.*merge_and_unload"):
        fitted(model, tmp_path)
    assert attention.query.lora_A.weight.all()

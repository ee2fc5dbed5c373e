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

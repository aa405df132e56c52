"""The examples for Lightning and the Hugging Face Trainer, with each one's MLflow logger on."""

import shlex
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from sklearn.datasets import load_digits

from tests.search.tiny import tiny_files

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[3] / "examples"
AUTO = {"search": "auto", "trials": 5, "final_seeds": 1, "workers": 1, "metric": "accuracy"}


def changed(example, old, new):
    text = (EXAMPLES / example).read_text()
    assert text.count(old) == 1
    return f"import mlflow\n{text.replace(old, new)}"  # at the top, so that the forks share it


def final_run(launch, metric, epochs):
    """After checking that trials were stopped, and that each has its logger's curve."""
    records = launch.records.values()
    assert any(r.status == "stopped" and len(r.curve) < epochs for r in records)
    for record in records:
        metrics = launch.study.own_log(record.id).metrics
        assert [value for value, _, _ in metrics[metric]] == pytest.approx(
            record.curve[: len(metrics[metric])]
        )
        assert len(metrics[metric]) >= len(record.curve) - 1
    [final] = (record for record in records if record.final)
    assert len(final.curve) == epochs
    return final


def test_lightning(project):
    logger = "logger=L.pytorch.loggers.MLFlowLogger()"
    project.write("f.py", changed("lightning_digits.py", "logger=False", logger))
    axes = {"width": 16, "lr": "1e-4:1:log"}
    launch = project.launch(models="f.py:network", set=axes, max_epochs=5, **AUTO)
    final = final_run(launch, "val_acc", epochs=5)
    assert launch.study.own_log(final.id).params["width"] == "16"

    saved = torch.load(Path(launch.cells["network"]["folders"][0], "best.ckpt"))
    assert saved["epoch"] + 1 == final.best_epoch
    w1, b1, w2, b2 = saved["state_dict"].values()
    images, digits = map(torch.tensor, load_digits(return_X_y=True))
    right = (((images.float() / 16 @ w1.T + b1).relu() @ w2.T + b2).argmax(1) == digits).float()
    order = torch.randperm(len(digits), generator=torch.Generator().manual_seed(0))
    scores = [100 * right[rows].mean().item() for rows in order.split([1097, 350, 350])[1:]]
    assert scores == pytest.approx([final.validation, final.test])


def test_the_trainer(project, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import transformers

    task, encoder = tiny_files(project.outside), project.outside / "encoder"
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad"]
    transformers.BertTokenizer({w: n for n, w in enumerate(words)}).save_pretrained(encoder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(words), num_hidden_layers=1, **sizes)
    transformers.BertModel(config).save_pretrained(encoder)
    logger = 'disable_tqdm=True, report_to="mlflow"'
    project.write("f.py", changed("hf_trainer.py", "disable_tqdm=True", logger))
    axes = {"encoder": str(encoder), "lr": "1e-4:1e-1:log"}
    launch = project.launch(models="f.py:finetune", set=axes, max_epochs=5, **task, **AUTO)
    final = final_run(launch, "eval_accuracy", epochs=5)

    folder = Path(launch.cells["finetune"]["folders"][0])
    weights = load_file(folder / "model.safetensors")
    assert final.parameters["trainable"] == sum(map(torch.numel, weights.values()))
    assert not (folder / "checkpoints").exists()
    classify = transformers.pipeline("text-classification", str(folder))
    data = next(job.data() for job in launch.backend.jobs if job.requests[0].final)
    for split, score in ((data.validation, final.validation), (data.test, final.test)):
        answers = [data.labels.index(answer["label"]) for answer in classify(list(split.texts))]
        assert 100 * (answers == split.targets).mean() == pytest.approx(score)


SCRIPT = """
import lightning as L, torch

class Model(L.LightningModule):
    def configure_optimizers(self):
        return torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))])

    def training_step(self, batch):
        pass

    def validation_step(self, batch):
        self.log("val_acc", [0.5, 0.75, 0.75, 0.25][self.current_epoch], prog_bar=True)

batches = torch.utils.data.DataLoader(range(3))
L.Trainer(max_epochs=4).fit(Model(), batches, batches)
"""


def test_each_epoch_of_a_lightning_script_is_read_from_its_usual_bar(project):
    project.write("train.py", SCRIPT)
    command = f"{shlex.quote(sys.executable)} train.py"
    launch = project.launch(models=None, command=command, validation_pattern=r"val_acc=([\d.]+)")
    assert [record.curve for record in launch.records.values()] == [[0.5, 0.75, 0.75, 0.25]]

"""A Lightning model on handwritten digits, as a training function."""

import lightning as L
import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset, random_split

images, digits = load_digits(return_X_y=True)
examples = TensorDataset(torch.tensor(images / 16).float(), torch.tensor(digits))
train, valid, test = random_split(examples, [1097, 350, 350], torch.Generator().manual_seed(0))


class Network(L.LightningModule):
    def __init__(self, width, lr):
        super().__init__()
        self.save_hyperparameters()
        layers = torch.nn.Linear(64, width), torch.nn.ReLU(), torch.nn.Linear(width, 10)
        self.layers = torch.nn.Sequential(*layers)

    def training_step(self, batch):
        x, y = batch
        return torch.nn.functional.cross_entropy(self.layers(x), y)

    def validation_step(self, batch):
        self.log("val_acc", self.accuracy(*batch))

    def test_step(self, batch):
        self.log("test_acc", self.accuracy(*batch))

    def accuracy(self, x, y):
        return 100 * (self.layers(x).argmax(1) == y).float().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)


class ReportScore(L.Callback):
    def __init__(self, trial):
        self.trial = trial

    def on_validation_end(self, trainer, model):
        if not trainer.sanity_checking:
            self.trial.report(validation=trainer.callback_metrics["val_acc"])


def network(trial):
    model = Network(trial.config["width"], trial.config["lr"])
    best = L.pytorch.callbacks.ModelCheckpoint(trial.folder, "best", monitor="val_acc", mode="max")
    trainer = L.Trainer(
        max_epochs=trial.max_epochs,
        accelerator=trial.device,
        devices=1,
        callbacks=[ReportScore(trial), best],
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(model, DataLoader(train, 64, shuffle=True), DataLoader(valid, 350))
    if trial.final:
        [scores] = trainer.test(model, DataLoader(test, 350), ckpt_path="best")
        trial.report_test(scores["test_acc"])

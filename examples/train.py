"""An ordinary training script: a small network on scikit-learn's handwritten digits."""

import argparse

import torch
from sklearn.datasets import load_digits

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--width", type=int, default=64)
parser.add_argument("--epochs", type=int, default=15)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

images, labels = load_digits(return_X_y=True)
x, y = torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels)
order = torch.randperm(len(y), generator=torch.Generator().manual_seed(0))
train, valid, test = order.split([1097, 350, 350])

torch.manual_seed(args.seed)
layers = torch.nn.Linear(64, args.width), torch.nn.ReLU(), torch.nn.Linear(args.width, 10)
model = torch.nn.Sequential(*layers)
optimizer = torch.optim.Adam(model.parameters(), args.lr)


def accuracy(rows):
    return 100 * (model(x[rows]).argmax(1) == y[rows]).float().mean().item()


best = 0
for epoch in range(1, args.epochs + 1):
    for batch in train[torch.randperm(len(train))].split(64):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
        optimizer.step()
    if (score := accuracy(valid)) > best:
        best = score
        torch.save(model.state_dict(), "best.pt")
    print(f"epoch {epoch}  val acc: {score:.2f}  test acc: {accuracy(test):.2f}")

"""Fine-tuning an encoder with the Hugging Face Trainer, on a task that cptree prepared."""

import shutil

from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"  # unless --set encoder=... names others


class ReportScore(TrainerCallback):
    def __init__(self, trial):
        self.trial = trial

    def on_evaluate(self, args, state, control, metrics, **others):
        self.trial.report(validation=metrics["eval_accuracy"])


def accuracy(output):
    return {"accuracy": 100 * (output.predictions.argmax(1) == output.label_ids).mean()}


def finetune(trial):
    data, encoder = trial.data, trial.config.get("encoder", ENCODER)
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    model = AutoModelForSequenceClassification.from_pretrained(
        encoder, id2label=dict(enumerate(data.labels))
    )
    trial.report_parameters(model.num_parameters(only_trainable=True))

    def examples(split):
        texts = split.texts if data.pair else [(text,) for text in split.texts]
        rows = zip(texts, split.targets, strict=True)
        return [{**tokenizer(*text, truncation=True), "label": int(y)} for text, y in rows]

    arguments = TrainingArguments(
        "checkpoints",
        learning_rate=trial.config["lr"],
        per_device_train_batch_size=32,
        per_device_eval_batch_size=128,
        num_train_epochs=trial.max_epochs,
        seed=trial.seed,
        use_cpu=trial.device == "cpu",
        eval_strategy="epoch",
        save_strategy="best" if trial.final else "no",
        load_best_model_at_end=trial.final,
        metric_for_best_model="accuracy",
        save_only_model=True,
        save_total_limit=1,
        disable_tqdm=True,
    )
    trainer = Trainer(
        model,
        arguments,
        train_dataset=examples(data.train),
        eval_dataset=examples(data.validation),
        processing_class=tokenizer,
        compute_metrics=accuracy,
        callbacks=[ReportScore(trial)],
    )
    trainer.train()
    if trial.final:
        output = trainer.predict(examples(data.test))
        trial.report_test(output.metrics["test_accuracy"], output.predictions.argmax(1))
        trainer.save_model(trial.folder)
        shutil.rmtree("checkpoints")

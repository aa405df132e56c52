"""Tiny stanza models, made by stanza's own trainers on a toy grammar."""

import hashlib
import json
from itertools import product
from types import SimpleNamespace

NOUNS = ("cat", "dog", "bird")
VERBS = ("sees", "likes", "see")
_ENDS = {".": "2", "can": "0", "not": "3"}  # of a sentence, of nothing, of a multi-word token


def _sentences():
    """Tagged words and their tree: `The cat sees a dog (today).` and shorter ones."""
    for subject, verb, thing, aside in product(NOUNS, VERBS, NOUNS, (False, True)):
        words = [("The", "DT"), (subject, "NN"), (verb, "VBZ"), ("a", "DT"), (thing, "NN")]
        words += [("(", "-LRB-"), ("today", "RB"), (")", "-RRB-")] * aside + [(".", ".")]
        prn = " (PRN (-LRB- -LRB-) (RB today) (-RRB- -RRB-))" * aside
        vp = f"(VP (VBZ {verb}) (NP (DT a) (NN {thing})){prn})"
        if verb == "see":
            words[2:3] = [("can", "MD"), ("not", "RB"), (verb, "VBZ")]
            vp = f"(VP (MD can) (RB not) {vp})"
        yield words, f"(ROOT (S (NP (DT The) (NN {subject})) {vp} (. .)))"


def _write_data(folder):
    conllu, texts, marks, trees = [], [], [], []
    for words, tree in _sentences():
        text = mark = ""
        for k, (word, tag) in enumerate(words):
            space = " " * (k > 0 and word not in (".", ")", "not") and words[k - 1][0] != "(")
            text += space + word
            mark += "0" * (len(space + word) - 1) + _ENDS.get(word, "1")
            if word == "can":
                conllu.append(f"{k + 1}-{k + 2}\tcannot" + "\t_" * 8)
            relation = "0\troot" if k == 0 else "1\tdep"
            conllu.append(f"{k + 1}\t{word}\t{word}\tX\t{tag}\t_\t{relation}\t_\t_")
        conllu.append("")
        texts.append(text)
        marks.append(mark)
        trees.append(tree)
    (folder / "words.conllu").write_text("\n".join(conllu) + "\n")
    (folder / "text.txt").write_text("\n\n".join(texts))
    (folder / "text.marks").write_text("\n\n".join(marks))
    (folder / "mwt.json").write_text("[]")
    (folder / "trees.mrg").write_text("\n".join(trees))


def _flags(folder, processor, **values):
    values |= {"save_dir": folder / "en" / processor, "save_name": "tiny.pt", "lang": "en"}
    pairs = [(f"--{key}", str(value)) for key, value in values.items()]
    return ["--shorthand", "en_tiny", "--cpu", *(part for pair in pairs for part in pair)]


def _train_tokenizer(data, folder):
    from stanza.models import tokenizer

    text, marks = data / "text.txt", data / "text.marks"
    files = {"txt_file": text, "label_file": marks, "dev_txt_file": text, "dev_label_file": marks}
    sizes = {"emb_dim": 8, "hidden_dim": 16, "batch_size": 8, "max_seqlen": 100}
    noise = dict.fromkeys(("dropout", "unit_dropout", "feat_unit_dropout", "tok_noise"), 0)
    run = {"mwt_json_file": data / "mwt.json", "steps": 80, "eval_steps": 999, "lr0": 0.02}
    tokenizer.main(_flags(folder, "tokenize", **files, **sizes, **noise, **run))


def _train_expander(data, folder):
    from stanza.models import mwt_expander

    files = dict.fromkeys(("train_file", "eval_file", "gold_file"), data / "words.conllu")
    mwt_expander.main([*_flags(folder, "mwt", **files), "--dict_only"])


def _train_tagger(data, folder):
    from stanza.models import tagger

    files = dict.fromkeys(("train_file", "eval_file"), data / "words.conllu")
    sizes = dict.fromkeys(
        ("hidden_dim", "word_emb_dim", "tag_emb_dim", "deep_biaff_hidden_dim"), 16
    )
    sizes |= {"composite_deep_biaff_hidden_dim": 8, "num_layers": 1, "word_cutoff": 1}
    run = {"max_steps": 30, "eval_interval": 30, "lr": 0.03, "dropout": 0, "word_dropout": 0}
    tagger.main(
        [
            *_flags(folder, "pos", **files, **sizes, **run),
            "--no_pretrain",
            "--no_char",
            "--fix_eval_interval",
        ]
    )


def _train_parser(data, folder):
    import torch
    from stanza.models import constituency_parser
    from stanza.models.common import pretrain, utils
    from stanza.models.common.foundation_cache import FoundationCache
    from stanza.models.constituency import parser_training, tree_reader

    vectors = folder / "en" / "pretrain" / "tiny.pt"
    vectors.parent.mkdir()
    vocab = pretrain.PretrainedWordVocab([*NOUNS, *VERBS])
    rows = torch.eye(len(vocab))
    pretrain.Pretrain(vocab=vocab, emb=rows).save(str(vectors))
    (folder / "en" / "constituency").mkdir()
    sizes = dict.fromkeys(("hidden_size", "delta_embedding_dim", "transition_hidden_size"), 16)
    sizes |= {"num_lstm_layers": 1, "num_output_layers": 1, "wordvec_pretrain_file": vectors}
    run = {
        "epochs": 1,
        "epoch_size": 300,
        "train_batch_size": 6,
        "optim": "adamw",
        "learning_rate": 0.02,
    }
    flags = _flags(folder, "constituency", **sizes, **run)
    args = constituency_parser.parse_args([*flags, "--no_multistage", "--no_checkpoint"])
    utils.set_random_seed(1)
    trees, cache = tree_reader.read_treebank(str(data / "trees.mrg")), FoundationCache()
    trainer, sequences, silver, transitions = parser_training.build_trainer(
        args, trees, trees, [], cache, None
    )
    # Stanza's own scorer wants Java.
    score = SimpleNamespace(f1=1.0, treeF1=[], HasField=lambda name: False)
    scorer = SimpleNamespace(process=lambda results: score)
    parser_training.iterate_training(
        args, trainer, trees, sequences, transitions, trees, [], silver, cache, scorer
    )


def build(data, folder):
    """Fill `folder` as `stanza.download` would, and return its index."""
    import torch

    torch.set_num_threads(1)
    _write_data(data)
    for train in (_train_tokenizer, _train_expander, _train_tagger, _train_parser):
        train(data, folder)
    processors = ("tokenize", "mwt", "pos", "constituency")
    english = {
        name: {
            "tiny": {
                "md5": hashlib.md5((folder / "en" / name / "tiny.pt").read_bytes()).hexdigest()
            }
        }
        for name in (*processors, "pretrain")
    }
    english["constituency"]["tiny"]["dependencies"] = [{"model": "pretrain", "package": "tiny"}]
    english |= {"lang_name": "English", "packages": {"default": dict.fromkeys(processors, "tiny")}}
    index = {"en": english, "url": "unused:"}
    (folder / "resources.json").write_text(json.dumps(index))
    return index

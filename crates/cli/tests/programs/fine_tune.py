"""Fine-tunes a small, untrained BERT with Hugging Face's Trainer. The arguments name faults."""

import gc
import sys
import time

import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

FAULTS = sys.argv[1:]
# A clean run is longer, so that one stall of a busy machine is too small a share of it for a finding.
STEPS = 16 if FAULTS else 64
BATCH = 8


def collate(examples):
    if "collate" in FAULTS and examples[0] // BATCH in (7, 13):
        for _ in range(50):
            time.sleep(0.03) or sum(range(2_000_000))  # slow collate
    # With "shapes", each batch is longer than the one before.
    length = 48 + (examples[0] // BATCH if "shapes" in FAULTS else 0)
    tokens = torch.ones(len(examples), length, dtype=torch.long)
    return {"input_ids": tokens, "labels": torch.zeros(len(examples), dtype=torch.long)}


@torch.compile(backend="aot_eager", dynamic=False)
def squash(hidden):
    for _ in range(8):
        hidden = torch.tanh(hidden) * 1.01
    return hidden


class Squashed(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, hidden):
        return self.inner(squash(hidden))  # recompile


class Collector(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        if "collect" in FAULTS and state.global_step % 4 == 0:
            gc.collect()  # collection


class InOrder(Trainer):
    def _get_train_sampler(self, *_):
        return torch.utils.data.SequentialSampler(self.train_dataset)


def main():
    torch.set_num_threads(1)
    torch._dynamo.config.recompile_limit = 100
    config = BertConfig(vocab_size=100, hidden_size=256, num_hidden_layers=2, num_attention_heads=4)
    model = BertForSequenceClassification(config)
    model.bert.pooler = Squashed(model.bert.pooler)
    # This makes a checkpoint as large as a real model's, and a step no slower.
    model.register_buffer("ballast", torch.ones(40_000_000 if "save" in FAULTS else 1))
    arguments = TrainingArguments(
        output_dir="checkpoints",
        max_steps=STEPS,
        per_device_train_batch_size=BATCH,
        dataloader_num_workers=1,
        dataloader_pin_memory=False,
        save_strategy="steps" if "save" in FAULTS else "no",
        save_steps=3,
        save_total_limit=1,
        disable_tqdm=True,
        report_to=[],
        use_cpu=True,
    )
    trainer = InOrder(
        model=model,
        args=arguments,
        train_dataset=list(range(2 * STEPS * BATCH)),
        data_collator=collate,
        callbacks=[Collector()],
    )
    trainer.train()  # checkpoint


if __name__ == "__main__":
    main()

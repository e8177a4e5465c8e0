"""Finds the sentence nearest in meaning to a question, with a real language model.

    pip install '.[torch]' transformers
    python examples/sentences.py

The first run downloads MiniLM (90 MB) from Hugging Face. It runs on a GPU if torch sees one.
"""

import torch
from transformers import AutoModel, AutoTokenizer

import mlirun

NAME = "sentence-transformers/all-MiniLM-L6-v2"
QUESTION = "How do I make my program faster?"
ANSWERS = [
    "Knead the dough, and let it rise for an hour.",
    "Profile the code, and optimise its hottest loop.",
    "The train to the coast leaves at noon.",
]

tokens = AutoTokenizer.from_pretrained(NAME)(
    [QUESTION, *ANSWERS], padding=True, return_tensors="pt"
)
model = AutoModel.from_pretrained(NAME).eval()


def similarities(ids, mask):
    words = model(ids, mask).last_hidden_state * mask[..., None]
    sentences = torch.nn.functional.normalize(words.sum(1))
    return sentences[1:] @ sentences[0]


device = mlirun.devices()[0] if torch.cuda.is_available() else "cpu"
compiled = torch.compile(similarities, backend="mlirun", options={"device": device})
with torch.no_grad():
    scores = compiled(tokens.input_ids, tokens.attention_mask)
    wanted = similarities(tokens.input_ids, tokens.attention_mask)

print(QUESTION)
for score, answer in zip(scores, ANSWERS, strict=True):
    print(f"{score:6.2f}  {answer}")
torch.testing.assert_close(scores, wanted, atol=1e-4, rtol=0)
print(f"The result on {device} agrees with torch.")

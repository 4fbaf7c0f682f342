"""Rewrite answers.json from R's own fits, which are made without any help from ours."""

import json

import numpy as np

from pyrobcens.auditing.reference import reference_for
from pyrobcens.auditing.runs import run_in_r
from tests.recorded import ANSWERS, FITS


def answer_of(fit):
    reference = reference_for(fit)
    answer = dict(run_in_r(reference, f"{reference.fit}(d, o)", timeout=None).answer)
    answer.pop("our_objective", None)
    answer["versions"] = {name: text for name, (text,) in answer["versions"].items()}
    return json.dumps(answer, default=np.ndarray.tolist)


lines = [f"{json.dumps(name)}: {answer_of(fit())}" for name, fit in FITS.items()]
ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")

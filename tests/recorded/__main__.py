"""Rewrite answers.json from R's own fits, which are made without any help from ours."""

import json

import numpy as np

from pyrobcens.auditing.references import reference_for
from reference_r.bridge import R
from tests.recorded import ANSWERS, FITS


def answer_of(fit):
    reference = reference_for(fit)
    code = f"assessed({reference.fit}(d, o), {reference.objective or 'NULL'}, d, o, ours)"
    answer = R.run(
        code, {"d": reference.data, "o": reference.options, "ours": reference.ours}
    ).value
    answer.pop("our_objective", None)
    answer["versions"] = {name: text for name, (text,) in answer["versions"].items()}
    return json.dumps(answer, default=np.ndarray.tolist)


lines = [f"{json.dumps(name)}: {answer_of(fit())}" for name, fit in FITS.items()]
ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")

"""What a test reads from a figure."""

import io

import numpy as np


def render(figure):
    figure.savefig(io.BytesIO(), format="raw", dpi=40)


def marks(ax):
    return np.concatenate([np.asarray(c.get_offsets()) for c in ax.collections])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def titles(figure):
    return [ax.get_title("left") for ax in figure.axes]


def by_first(points):
    return points[np.argsort(points[:, 0])]

"""The studies, by name."""

from dynaware.studies.lecture import bounds, evaluation, learning, q_learning
from dynaware.studies.paml import control, finite, mixture

STUDIES = {
    "paml-fig1": mixture.FIGURE_1,
    "paml-fig2": mixture.FIGURE_2,
    "paml-fig3": finite.FIGURE_3,
    "paml-fig4": finite.FIGURE_4,
    "paml-fig5": control.FIGURE_5,
    "paml-fig6": control.FIGURE_6,
    "paml-fig7": control.FIGURE_7,
    "paml-fig8": control.FIGURE_8,
    "lecture-samples": evaluation.SAMPLES,
    "lecture-horizon": evaluation.HORIZON,
    "lecture-starved": evaluation.STARVED,
    "lecture-barrier": learning.BARRIER,
    "lecture-expansion": evaluation.EXPANSION,
    "lecture-perturbed": learning.PERTURBED,
    "lecture-bounds": bounds.BOUNDS,
    "lecture-q-learning": q_learning.Q_LEARNING,
}

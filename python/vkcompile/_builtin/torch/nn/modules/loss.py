"""Losses and distances."""

from typing import Any

from .. import functional as F
from ..functional._losses import reduction_name
from .utils import Function, Stateless, stateless

_OLD_SETTINGS = ("size_average", "reduce")


class _Comparison(Stateless):
    _input_count = 2

    def forward(self, *inputs: Any, **named: Any) -> Any:
        settings = {key: getattr(self, key) for key in self._settings if key not in _OLD_SETTINGS}
        return self._function(*inputs, **named, **settings)


class _Loss(_Comparison):
    _settings = {"size_average": None, "reduce": None, "reduction": "mean"}
    _shown = ""

    def _keep(self, settings: dict[str, Any]) -> None:
        old = [settings.pop(key, None) for key in _OLD_SETTINGS]
        settings["reduction"] = reduction_name(settings["reduction"], *old)
        for key in ("weight", "pos_weight"):
            if key in settings:
                self.register_buffer(key, settings.pop(key))
        super()._keep(settings)


class _LossOfThree(_Loss):
    _input_count = 3


def _loss(name: str, function: Function, base: type[_Loss] = _Loss, **settings: Any) -> Any:
    return stateless(name, function, "", base, **settings)


L1Loss = _loss("L1Loss", F.l1_loss, _Loss, **_Loss._settings)
MSELoss = _loss("MSELoss", F.mse_loss, _Loss, **_Loss._settings)
SmoothL1Loss = _loss("SmoothL1Loss", F.smooth_l1_loss)
HuberLoss = _loss("HuberLoss", F.huber_loss, reduction="mean", delta=1.0)
CrossEntropyLoss = _loss("CrossEntropyLoss", F.cross_entropy)
NLLLoss = _loss("NLLLoss", F.nll_loss)
BCELoss = _loss("BCELoss", F.binary_cross_entropy)
BCEWithLogitsLoss = _loss("BCEWithLogitsLoss", F.binary_cross_entropy_with_logits)
KLDivLoss = _loss("KLDivLoss", F.kl_div)
PoissonNLLLoss = _loss("PoissonNLLLoss", F.poisson_nll_loss)
SoftMarginLoss = _loss("SoftMarginLoss", F.soft_margin_loss)
MultiMarginLoss = _loss("MultiMarginLoss", F.multi_margin_loss)
HingeEmbeddingLoss = _loss("HingeEmbeddingLoss", F.hinge_embedding_loss)
CosineEmbeddingLoss = _loss("CosineEmbeddingLoss", F.cosine_embedding_loss, _LossOfThree)
MarginRankingLoss = _loss("MarginRankingLoss", F.margin_ranking_loss, _LossOfThree)
TripletMarginLoss = _loss("TripletMarginLoss", F.triplet_margin_loss, _LossOfThree)

CosineSimilarity = stateless(
    "CosineSimilarity", F.cosine_similarity, "", _Comparison, dim=1, eps=1e-8
)
PairwiseDistance = stateless(
    "PairwiseDistance", F.pairwise_distance, "", _Comparison, p=2.0, eps=1e-6, keepdim=False
)

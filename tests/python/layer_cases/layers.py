"""Each layer's text, state, results and gradients, in training and in evaluation."""

import functools

import torch
from torch import nn

from layer_cases.values import data, evaluate, filled

# The arguments, and then the layers or functions to call with them.
TABLE = {
    "x(3, 4)": """
        nn.Linear(4, 3); nn.Linear(4, 2, bias=False); nn.Identity(3); nn.PReLU(4); nn.GLU()
        nn.ReLU(); nn.ReLU6(); nn.LeakyReLU(0.2); nn.ELU(0.5); nn.CELU(); nn.SELU(); nn.SiLU()
        nn.GELU(); nn.GELU("tanh"); nn.Mish(); nn.Sigmoid(); nn.LogSigmoid(); nn.Tanh()
        nn.Tanhshrink(); nn.Hardtanh(-0.5, max_val=1); nn.Hardsigmoid(); nn.Hardswish()
        nn.Hardshrink(); nn.Softshrink(0.3); nn.Softplus(2); nn.Softsign(); nn.Threshold(0.5, 7)
        nn.Softmax(0); nn.Softmin(dim=1); nn.LogSoftmax(-1); nn.Dropout(0); nn.Dropout(1)
        nn.Sequential(nn.Tanhshrink(), nn.Dropout(1, True)); nn.Dropout1d(0)
        nn.Sequential(nn.Linear(4, 4), nn.ReLU(True), nn.Linear(4, 4), nn.SiLU(inplace=True))
        nn.BatchNorm1d(4); nn.BatchNorm1d(4, momentum=None); nn.BatchNorm1d(4, bias=False)
        nn.LayerNorm(4); nn.LayerNorm((3, 4), bias=False); nn.RMSNorm(4); nn.Unflatten(1, (2, 2))
        nn.RNNCell(4, 2, nonlinearity="relu"); nn.GRUCell(4, 2, bias=False); nn.LSTMCell(4, 2)
        nn.GRU(4, 2, batch_first=True); nn.InstanceNorm1d(3, affine=True)
        F.normalize; lambda a: F.normalize(a, 1, 0)
    """,
    "x(2, 2, 6)": """
        nn.Conv1d(2, 4, 3, 2, 1); nn.Conv1d(2, 2, 4, padding="same", padding_mode="circular")
        nn.ConvTranspose1d(2, 2, 3, 2, 1, 1, 2, False, 2); nn.GroupNorm(1, 2); nn.Flatten()
        nn.MaxPool1d(2); nn.AvgPool1d(3, 2, 1); nn.AdaptiveMaxPool1d(4); nn.AdaptiveAvgPool1d(4)
        nn.InstanceNorm1d(2, track_running_stats=True); nn.LocalResponseNorm(2, 0.5)
        nn.ConstantPad1d((1, 2), 3.5); nn.ReplicationPad1d(2); nn.Dropout1d(1)
        nn.Upsample(9, mode="linear"); nn.Upsample(scale_factor=0.5, mode="area")
        nn.RNN(6, 2, 2, "relu"); nn.LSTM(6, 2, 2, batch_first=True, bidirectional=True)
        nn.TransformerEncoderLayer(6, 2, 4, 0, "gelu", batch_first=True, norm_first=True)
        nn.Fold((3, 3), (1, 2)); nn.Conv2d(2, 1, (2, 3), padding="same", dilation=(1, 2))
    """,
    "x(2, 2, 4, 4)": """
        nn.Conv2d(2, 3, 3, padding=1); nn.Conv2d(2, 4, (1, 2), 1, (0, 1), 2, 2, False, "reflect")
        nn.ConvTranspose2d(2, 3, 2, 2); nn.BatchNorm2d(2, momentum=0.3); nn.InstanceNorm2d(2)
        nn.BatchNorm2d(2, affine=False, track_running_stats=False); nn.Dropout2d(1)
        nn.MaxPool2d(3, 2, ceil_mode=True); nn.MaxPool2d(2, return_indices=True)
        nn.AvgPool2d(2, padding=1, count_include_pad=False); nn.AdaptiveAvgPool2d((None, 3))
        nn.AdaptiveMaxPool2d(1, True); nn.ZeroPad2d(1); nn.ReflectionPad2d((1, 0, 2, 1))
        nn.CircularPad2d(1); nn.Upsample(scale_factor=2); nn.UpsamplingBilinear2d((5, 3))
        nn.Upsample(None, (1.6, 0.8), "bicubic", False, True); nn.Upsample(3, mode="nearest-exact")
        nn.Unfold(2, stride=2); nn.ChannelShuffle(2)
        nn.Sequential(nn.PixelUnshuffle(2), nn.ChannelShuffle(4), nn.PixelShuffle(2))
        lambda a: F.interpolate(a, 3, mode="bilinear", antialias=True)
    """,
    "x(1, 2, 2, 3, 2)": """
        nn.Conv3d(2, 1, 2); nn.ConvTranspose3d(2, 1, 2); nn.BatchNorm3d(2); nn.MaxPool3d(2)
        nn.AvgPool3d(2, divisor_override=3); nn.AdaptiveAvgPool3d(1)
    """,
    "x(1, 1, 3), [6]": "nn.ConvTranspose1d(1, 1, 3, 2, 1)",
    "x(1, 1, 3, 3), x(1, 2, 3)": """
        lambda a, t: F.grid_sample(a, F.affine_grid(t, (1, 1, 2, 2)), padding_mode="border")
    """,
    "labels(4, 2, 5)": """
        nn.Embedding(4, 3); nn.Embedding(4, 3, -1); nn.Embedding(4, 3, max_norm=0.5)
        lambda a: F.one_hot(a, 4)
    """,
    "x(3, 4), x(3, 4)": """
        nn.MSELoss(); nn.MSELoss(size_average=False); nn.L1Loss(reduction="none"); nn.HuberLoss()
        nn.SmoothL1Loss(beta=0.5); nn.CosineSimilarity(); nn.PairwiseDistance(1)
        nn.Bilinear(4, 4, 2); nn.GRUCell(4, 4)
    """,
    "x(3, 4), unit(3, 4)": """
        nn.BCEWithLogitsLoss(unit(4), pos_weight=unit(4)); nn.KLDivLoss(reduction="batchmean")
        nn.PoissonNLLLoss(); nn.CrossEntropyLoss(); lambda a, b: F.mse_loss(a, b, weight=b)
        lambda a, b: F.l1_loss(a, b, weight=b); lambda a, b: F.huber_loss(a, b, weight=b)
    """,
    "x(3, 4, low=0.1, high=0.9), unit(3, 4)": "nn.BCELoss(); nn.BCELoss(unit(4))",
    "x(5, 4), labels(4, 5)": """
        nn.CrossEntropyLoss(); nn.CrossEntropyLoss(unit(4), ignore_index=3, label_smoothing=0.1)
        nn.NLLLoss(reduction="sum"); nn.MultiMarginLoss(2)
    """,
    "x(3), data(3).double()": "nn.MSELoss(); nn.SmoothL1Loss()",
    "x(3, 1), labels(4, 3)": "nn.MSELoss()",
    "x(3, 4), labels(4, 3).byte()": "nn.CrossEntropyLoss()",
    "x(6), signs(6)": "nn.SoftMarginLoss(); nn.HingeEmbeddingLoss()",
    "x(6), x(6), signs(6)": "nn.MarginRankingLoss(0.2)",
    "x(3, 2), x(3, 2), signs(3)": "nn.CosineEmbeddingLoss()",
    "x(3, 4), x(3, 4), x(3, 4)": "nn.TripletMarginLoss(swap=True); nn.MultiheadAttention(4, 2)",
    "x(70, 1, 1)": "nn.GRU(1, 1, bidirectional=True)",
    "x(3, 2, 4), (x(1, 2, 2), x(1, 2, 2))": "nn.LSTM(4, 2)",
    "x(3, 2, 4), x(4, 2, 2)": "nn.GRU(4, 2, 2, dropout=1, bidirectional=True)",
    "x(3, 2, 4), x(5, 2, 2), x(5, 2, 3), hiding(2, 5), True, hiding(4, 3, 5), False": """
        nn.MultiheadAttention(4, 2, 0, False, True, True, kdim=2, vdim=3)
    """,
    "x(2, 3, 4), x(2, 5, 4), x(2, 5, 4), None, False, x(3, 5)": """
        nn.MultiheadAttention(4, 2, batch_first=True)
    """,
    "x(3, 1, 4), nn.Transformer.generate_square_subsequent_mask(3), None, True": """
        nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 1, 4, 0, bias=False), 2, nn.RMSNorm(4))
    """,
    "x(3, 2, 4), x(2, 2, 4), None, hiding(2, 2), None, hiding(2, 3), None, hiding(2, 3)": """
        nn.Transformer(4, 2, 1, 1, 4, 0)
    """,
}


def tensors_in(value):
    if isinstance(value, (tuple, list)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def exercise(source, arguments, compile):
    layer, args = evaluate(source), evaluate(f"[{arguments}]")
    module = filled(layer) if isinstance(layer, nn.Module) else nn.Module()
    compiled = compile(layer)
    result = compiled(*args)
    outputs = [tensor for tensor in tensors_in(result) if tensor.requires_grad]
    if outputs:
        torch.autograd.backward(outputs, [data(*output.shape) for output in outputs])
    found = {
        "text": repr(module),
        "result": result,
        "input gradients": [tensor.grad for tensor in tensors_in(args)],
        "gradients": {name: parameter.grad for name, parameter in module.named_parameters()},
        "state": module.state_dict(),
    }
    if "Norm" in source or "Dropout" in source:
        compiled(*evaluate(f"[{arguments}]"))
        module.eval()
        found["in evaluation"] = compiled(*args)
    return found


CASES = {
    f"{source}({arguments})": functools.partial(exercise, source, arguments)
    for arguments, sources in TABLE.items()
    for source in map(str.strip, sources.strip().replace("\n", ";").split(";"))
}

"""ResNet-18 and MiniLM as PyTorch modules that exporters can trace, with weights from the Hugging Face hub."""

from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file
from torch import Tensor, nn

RESNET18 = "timm/resnet18.a1_in1k"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_MAX_TOKENS = 512


def hub_file(model: str, name: str) -> Path:
    """The network is used only if the file is not in the cache."""
    path = try_to_load_from_cache(model, name)
    return Path(path if isinstance(path, str) else hf_hub_download(model, name))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.bn2(self.conv2(torch.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


class ResNet18(nn.Module):
    """Its attributes have the names of the checkpoint's tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Residual(64, 64), Residual(64, 64))
        self.layer2 = nn.Sequential(Residual(64, 128), Residual(128, 128))
        self.layer3 = nn.Sequential(Residual(128, 256), Residual(256, 256))
        self.layer4 = nn.Sequential(Residual(256, 512), Residual(512, 512))
        self.fc = nn.Linear(512, 1000)

    def forward(self, image: Tensor) -> Tensor:
        x = nn.functional.max_pool2d(torch.relu(self.bn1(self.conv1(image))), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        logits: Tensor = self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))
        return logits


class MiniLM(nn.Module):
    """transformers' own layers, without its mask building, which coremltools cannot convert."""

    def __init__(self, bert: Any) -> None:
        super().__init__()
        self.bert = bert

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        tables = self.bert.embeddings
        x = tables.word_embeddings(input_ids) + tables.token_type_embeddings.weight[0]
        x = tables.LayerNorm(x + tables.position_embeddings(torch.arange(input_ids.shape[1])))
        bias = (1.0 - attention_mask.float())[:, None, None, :] * -1e4  # finite in fp16
        hidden: Tensor = self.bert.encoder(x, attention_mask=bias).last_hidden_state
        return hidden


def resnet18() -> ResNet18:
    model = ResNet18()
    model.load_state_dict(load_file(hub_file(RESNET18, "model.safetensors")))
    return model.eval()


def minilm() -> MiniLM:
    from transformers import BertModel  # slow to import, and ResNet does without

    hub_file(MINILM, "config.json")
    folder = hub_file(MINILM, "model.safetensors").parent
    return MiniLM(BertModel.from_pretrained(folder, attn_implementation="eager")).eval()


def image_inputs() -> dict[str, Tensor]:
    """Seeded noise that is smooth, as a normalised photograph is."""
    coarse = torch.randn(1, 3, 28, 28, generator=torch.Generator().manual_seed(0))
    return {"image": nn.functional.interpolate(coarse, size=224, mode="bicubic")}


def token_inputs(length: int, padding: int = 0) -> dict[str, Tensor]:
    """Seeded words between [CLS] and [SEP], then `padding` masked tokens, `length` in all."""
    ids = torch.randint(2000, 30000, (1, length), generator=torch.Generator().manual_seed(0), dtype=torch.int32)
    used = length - padding
    ids[0, 0], ids[0, used - 1], ids[0, used:] = 101, 102, 0
    return {"input_ids": ids, "attention_mask": (ids != 0).int()}

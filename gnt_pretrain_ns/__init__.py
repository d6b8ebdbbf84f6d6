"""A generalizable GNT for nerfstudio: pretrained over many scenes, then finetuned on a few."""

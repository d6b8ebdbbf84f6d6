"""What a run prints and logs."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from nerfstudio.utils import writer
from nerfstudio.utils.rich_utils import CONSOLE

from radnerf_ns.common.metrics.depth import TRAINED_ON_DEPTH
from radnerf_ns.common.metrics.evaluation import Glance
from radnerf_ns.common.training.loop import Loop, Stretch
from radnerf_ns.common.waiting import waiting

COMPILING = "Loading the kernels, which the first run on a machine compiles"


@contextmanager
def progress_bar(loop: Loop, summary: Callable[[dict[str, float]], str]) -> Iterator[Callable[[Stretch], None]]:
    """Gives a function that shows a stretch. `summary` words its scalars, besides the losses."""
    with waiting("Training") as show_share:

        def show(stretch: Stretch) -> None:
            if skipped := round(stretch.values["skipped"]):
                CONSOLE.print(f"Skipped {skipped} of the steps up to {loop.step:,}: a loss or gradient was not finite.")
            losses = ", ".join(f"{name.removesuffix('_loss')} {value:.1e}" for name, value in stretch.losses.items())
            line = f"{summary(stretch.values)}, step {loop.step:,}, {stretch.rays_per_second:,.0f} rays/s\n{losses}"
            show_share(loop.progress, line)

        yield show


def log(stretch: Stretch) -> None:
    """For TensorBoard and nerfstudio's other writers."""
    step, losses = stretch.counts[-1], stretch.losses
    writer.put_scalar("Train Loss", sum(losses.values()), step)
    writer.put_dict("Train Loss Dict", losses, step)
    writer.put_dict("Train Metrics Dict", {k: v for k, v in stretch.values.items() if k not in losses}, step)
    writer.put_time(writer.EventName.TRAIN_RAYS_PER_SEC, stretch.rays_per_second, step)


def worded_result(glance: Glance | None, loop: Loop) -> str:
    """What a run has come to. What a glance at test views does not score, its last batches do."""
    scores = [f"{name} {glance.scores[name]:.3f}" for name in ("miou", "abs_rel") if glance and name in glance.scores]
    names = [name for name in ("total_acc", "abs_rel") if loop.recent and name in loop.recent[0] and not scores]
    of_batches = [f"{name} {fmean(values[name] for values in loop.recent):.3f}" for name in names]
    if glance is None:
        of_batches.append(f"{fmean(psnr for _, psnr in loop.history[-10:]):.1f} dB")
        return f"{' and '.join(of_batches)} on training batches, as nothing was held out"
    scores.append(f"{glance.scores['psnr']:.1f} dB")
    shortcuts = ["at reduced size"] * glance.is_reduced + ["from a sample of the pixels"] * glance.is_sampled
    shortcuts += ["having learned from the training views' depth maps"] * (TRAINED_ON_DEPTH in glance.scores)
    views = f"{len(glance.views)} test view{'s' * (len(glance.views) > 1)}"
    return ", ".join(
        [*(f"{each} on training batches" for each in of_batches), f"{' and '.join(scores)} on {views}", *shortcuts]
    )


def print_ending(loop: Loop, seconds: float, result: str | None, run: Path, *, has_task: bool) -> None:
    """The result, and the commands that come next."""
    config, folder = (shlex.quote(str(path)) for path in (run / "config.yml", run))
    lines = [
        f"Trained {loop.step:,} steps in {seconds:.1f} s{f', to {result}' if result else ''}. Next:",
        *[f"  radnerf predict {folder} predictions"] * has_task,
        f"  ns-eval --load-config {config}",
        f"  ns-viewer --load-config {config}",
        f"  radnerf video {folder} video.mp4",
        f"  radnerf export {folder} scene.html",
    ]
    if loop.progress < 1:
        lines.append(f"To go on, repeat the training command with --load-dir {folder}")
    print_plainly("\n".join(lines))


def print_plainly(text: str) -> None:
    """For text with users' paths in it, which is never markup and never wrapped."""
    CONSOLE.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

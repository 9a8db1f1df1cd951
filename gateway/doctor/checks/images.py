"""What Google's pages leave open about images."""

from collections.abc import AsyncGenerator

from adapters.core import ApiError, Usage
from adapters.images import sizes
from adapters.images.codec import Picture
from gateway.apis.images.routes import ImagesApi
from gateway.doctor.checks.check import Check
from gateway.doctor.checks.media import draws
from gateway.doctor.checks.requests import verdict
from gateway.doctor.facts import Fact, Seen, compared, whether
from gateway.doctor.trial import Trial

IMAGE = Usage(input=500, output=4096, output_image=4096)
WIDTH, HEIGHT = 1536, 1024


async def _draw(trial: Trial, **fields: object) -> Picture:
    """As Vertex sent it, before any conversion."""
    services, model = trial.services, trial.target.model.id
    body = {"model": model, "prompt": "A red circle, as a sticker.", "max_tokens": IMAGE.output, **fields}
    with trial.request() as context:
        api = ImagesApi(services.router, services.pipeline, services.settings.labels)
        call = api.call_for(context, body, is_edit=False)
        call.route = trial.route
        result = await services.pipeline.complete(context, trial.route, call)
        if isinstance(result, ApiError):
            raise result
    return result[0].picture


async def _shape(trial: Trial) -> AsyncGenerator[Fact]:
    picture, profile = await _draw(trial, size=f"{WIDTH}x{HEIGHT}", output_format="jpeg"), trial.target.model.profile
    resolution, usage = sizes.resolution_for_size(WIDTH, HEIGHT, profile), trial.last.reply_usage or Usage()
    ratio = picture.width / max(picture.height, 1)
    yield Fact("the image's aspect ratio", compared(ratio, WIDTH / HEIGHT, 0.05), Seen.AS_ASKED)
    yield Fact("its resolution", compared(picture.pixels / sizes.side_of(resolution) ** 2, 1, 0.2), Seen.AS_ASKED)
    yield Fact("a jpeg is sent when one is asked for", whether(picture.format == "jpeg"))
    if resolution:
        tokens = compared(usage.output_image, profile.image_sizes[resolution], 0)
        yield Fact("its tokens, beside the catalogue's", tokens, Seen.AS_ASKED)


async def _transparency(trial: Trial) -> AsyncGenerator[Fact]:
    pictures = []

    async def draw() -> None:
        pictures.append(await _draw(trial, background="transparent"))

    yield Fact("a transparent background", await verdict(draw()), Seen.ACCEPTED)
    for picture in pictures:
        yield Fact("a png is sent when one is asked for", whether(picture.format == "png"))
        yield Fact("it has an alpha channel", whether(picture.has_alpha))


CHECKS = [Check("image size", _shape, draws, IMAGE), Check("transparency", _transparency, draws, IMAGE)]

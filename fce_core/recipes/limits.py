"""What a new recipe must keep to. `Recipe` does not check this, so that stored runs still open."""

from fce_core.data.names import check_name
from fce_core.recipes.recipe import Recipe
from fce_core.runtime.errors import FceError

MAX_TEXT_LENGTH = 4096
# Images are decoded 64 at a time, which at this size and 3:2 is 7 GB.
MAX_SHORT_SIDE = 5000


def check_recipe(recipe: Recipe) -> None:
    """Refuse text that cannot be stored or shown, and images that memory cannot hold."""
    for field, value in recipe.flat().items():
        if isinstance(value, str):
            if len(value) > MAX_TEXT_LENGTH:
                raise FceError(
                    f"The recipe's {field} is over the limit of {MAX_TEXT_LENGTH:,} characters."
                )
            check_name(value, f"The recipe's {field}")
    image_size, crop_share = recipe.encoder.image_size, recipe.encoder.crop_share
    short_side = round(image_size / crop_share)
    if short_side > MAX_SHORT_SIDE:
        raise FceError(
            f"image_size={image_size} with crop_share={crop_share:g} asks for images "
            f"with a short side of {short_side:,} pixels, and the limit is {MAX_SHORT_SIDE:,}. "
            "Lower image_size, or raise crop_share."
        )

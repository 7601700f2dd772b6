"""The checkout in the form that `cancel_lint.testing.sweep` takes."""

from cancel_lint.runtime import Token
from examples.checkout.service import Checkout
from examples.checkout.shop import Shop


async def audited_checkout(
    token: Token, kind: type[Checkout] = Checkout, *, west_ignores_rollbacks: bool = False
) -> None:
    """Run a checkout in a new shop, whose books must balance however it ends."""
    shop = Shop(has_client_left=lambda: token.cancelled)
    shop.warehouses[-1].ignores_rollbacks = west_ignores_rollbacks
    try:
        await kind(shop).run(token)
    finally:
        shop.audit()

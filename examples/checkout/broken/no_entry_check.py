"""The card is authorised even if the client left while the request was queued."""

from cancel_lint.runtime import Token
from examples.checkout.service import Checkout


class NoEntryCheck(Checkout):
    async def take_payment(self, token: Token) -> None:
        await self.shop.authorise_card()

"""`THENA["CEILINGS"]`: the most that may be spent on models."""

from decimal import Decimal

from pydantic import Field

from .section import Section


class Limits(Section):
    """US dollars. None is no ceiling."""

    DAILY_USD: Decimal | None = Field(default=None, ge=0)
    MONTHLY_USD: Decimal | None = Field(default=None, ge=0)

    @property
    def is_set(self) -> bool:
        return self.DAILY_USD is not None or self.MONTHLY_USD is not None


class CeilingSettings(Section):
    #: For all tenants together.
    SITE: Limits = Limits()
    EACH_TENANT: Limits = Limits()
    #: By tenant, the keys in which it differs from EACH_TENANT.
    TENANTS: dict[str, Limits] = {}

    @property
    def is_set(self) -> bool:
        return self.SITE.is_set or self.EACH_TENANT.is_set or bool(self.TENANTS)

    def of_tenant(self, tenant: str) -> Limits:
        if (own := self.TENANTS.get(tenant)) is None:
            return self.EACH_TENANT
        return self.EACH_TENANT.model_copy(update=own.model_dump(exclude_unset=True))

"""The query options and request bodies of the routes that return ranked lists."""

from functools import cached_property
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from kithrec.ranking.pages import Query
from kithrec.service.schemas.fields import Categories, Cursor, Id, Ids, Limit, RequestModel, wrap_in_list


class ExplainOption(BaseModel):
    explain: bool = Field(False, description="Give the reasons for each entry")


class SuggestionOptions(ExplainOption):
    limit: Limit = 10
    exclude: Ids = Field([], description="User ids to leave out")


class PageOptions(ExplainOption):
    limit: Limit = 10
    cursor: Cursor | None = Field(None, description="The `next_cursor` of the page before")
    category: Categories = Field([], description="Only items in any of these")
    exclude: Ids = Field([], description="Item ids to leave out")

    @cached_property
    def query(self) -> Query:
        return Query(self.limit, self.cursor or None, self.category, self.exclude, self.explain)


class Visitor(PageOptions, RequestModel):
    """A page option given here overrides the same one in the query."""

    item_ids: Ids = Field([], description="What the visitor liked, oldest first")
    trustee_ids: Ids = Field([], description="Whom the visitor trusts")
    category: Annotated[Categories, BeforeValidator(wrap_in_list, json_schema_input_type=Id | Categories)] = []

    def merge_options(self, query_options: PageOptions) -> PageOptions:
        """Return `query_options`, overridden by the page options that this body sets."""
        overrides = {name: getattr(self, name) for name in self.model_fields_set if name in PageOptions.model_fields}
        return PageOptions.model_construct(**dict(query_options) | overrides) if overrides else query_options


class Candidates(ExplainOption, RequestModel):
    item_ids: Ids

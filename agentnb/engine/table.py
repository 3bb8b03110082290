"""Makes a DataFrame from rows. pandas loads only when the first one is made."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentnb.engine.frame import Table


def table(rows: Iterable[Sequence[Any]], columns: Sequence[str], **dtypes: Any) -> "Table":
    from agentnb.engine.frame import Table

    frame = Table(list(rows), columns=list(columns))
    return Table(frame.astype(dtypes)) if dtypes else frame

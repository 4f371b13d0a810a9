"""Finds the rows of a FAQ sheet that are not meant for customers yet."""

import re
from collections.abc import Sequence

_STATUS_HEADINGS = {
    *("status", "state", "published", "publish", "public", "visible", "visibility", "active"),
    *("live", "approved", "online", "enabled", "show", "stato", "pubblicato", "pubblicata"),
    *("pubblica", "visibile", "attivo", "attiva", "approvato", "approvata", "veröffentlicht"),
    *("sichtbar", "aktiv", "freigegeben", "öffentlich", "statut", "état", "publié", "publiée"),
    *("publier", "actif", "approuvé", "validé", "en ligne", "estado", "publicado", "publicada"),
    *("publicar", "público", "activo", "activa", "aprobado", "aprobada", "situação", "visível"),
    *("ativo", "ativa", "aprovado", "aprovada"),
}
_DRAFT = {
    *("draft", "unpublished", "not published", "do not publish", "bozza", "non pubblicato"),
    *("non pubblicata", "da pubblicare", "entwurf", "unveröffentlicht", "nicht veröffentlicht"),
    *("brouillon", "non publié", "non publiée", "ne pas publier", "borrador", "no publicado"),
    *("no publicada", "sin publicar", "no publicar", "rascunho", "não publicado", "não publicada"),
    *("não publicar",),
}
"""These mark a row from any of its cells."""
_HIDDEN = _DRAFT | {
    *("hidden", "private", "internal", "archived", "inactive", "disabled", "offline", "pending"),
    *("review", "in review", "in progress", "wip", "todo", "to do", "deleted", "trash", "outdated"),
    *("nascosto", "nascosta", "privato", "privata", "interno", "interna", "archiviato"),
    *("archiviata", "in revisione", "da rivedere", "versteckt", "privat", "intern", "archiviert"),
    *("inaktiv", "in prüfung", "in arbeit", "veraltet", "masqué", "masquée", "caché", "privé"),
    *("privée", "interne", "archivé", "archivée", "inactif", "en attente", "en cours", "à relire"),
    *("obsolète", "oculto", "oculta", "privado", "privada", "archivado", "archivada", "inactivo"),
    *("pendiente", "en revisión", "obsoleto", "arquivado", "arquivada", "inativo", "pendente"),
    *("em revisão",),
}
"""These mark a row from its status, and as a heading they mark the rows that are ticked."""
_YES = _STATUS_HEADINGS | {"yes", "y", "true", "1", "x", "ok", "✓", "✔", "✅", "sì", "si", "vero"}
_YES |= {"ja", "wahr", "done", "final", "ready", "pronto", "pronta", "fertig"}
_YES |= {"oui", "vrai", "prêt", "sí", "verdadero", "listo", "sim", "verdadeiro"}
_NO = {"no", "n", "false", "0", "✗", "❌", "falso", "nein", "falsch", "non", "faux", "não"}
_DRAFT_TITLES = {"drafts", "bozze", "entwürfe", "brouillons", "borradores", "rascunhos"}
_MARK = "|".join(_DRAFT)
_TAGGED = re.compile(rf"(?i)^\s*(?:{_MARK})\s*(?::|[-–] )|\[(?:{_MARK})\]|^\s*\((?:{_MARK})\)")


def is_draft_title(title: str) -> bool:
    """Return whether a workbook's sheet is named as drafts are, such as "Drafts" or "Internal"."""
    return _plain(title) in _HIDDEN | _DRAFT_TITLES


class Drafts:
    def __init__(self, header: Sequence[str], body: Sequence[Sequence[str]]) -> None:
        headings = [_plain(re.sub(r"(?i)^(is|faq|post|article)[ _]", "", x)) for x in header]
        self._hiding = [n for n, heading in enumerate(headings) if heading in _HIDDEN]
        self._statuses = {
            n: any(_cell(row, n) in _YES for row in body)
            for n, heading in enumerate(headings)
            if heading in _STATUS_HEADINGS
        }
        """This says, for each column of statuses, whether it marks any row as published."""

    def marks(self, row: Sequence[str]) -> bool:
        """Return whether the row says that it is a draft."""
        return (
            any(_plain(cell) in _DRAFT or _TAGGED.search(cell) for cell in row)
            or any(_cell(row, n) not in {"", *_NO} for n in self._hiding)
            or any(_cell(row, n) in _HIDDEN | _NO for n in self._statuses)
        )

    def lacks_approval(self, row: Sequence[str]) -> bool:
        """Return whether other rows are marked as published, and this one is not."""
        return any(used and _cell(row, n) not in _YES for n, used in self._statuses.items())


def _cell(row: Sequence[str], column: int) -> str:
    return _plain(row[column]) if column < len(row) else ""


def _plain(cell: str) -> str:
    return " ".join(cell.casefold().replace("_", " ").split()).strip("?:.!\ufe0f")

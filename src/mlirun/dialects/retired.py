"""Spellings that upstream has dropped. They parse into today's ops, and are never printed."""

from __future__ import annotations

from mlirun.ir import types as t
from mlirun.syntax.op_syntax import RETIRED_SPELLINGS, SYNTAX, Draft
from mlirun.syntax.parser import Parser


def _element_access(parser: Parser, draft: Draft, vector: str, element: str) -> Draft:
    """`%vector[%position : i32] : vector<4xf32>`"""
    draft.operands[vector] = [parser.name()]
    positions = parser.bracketed("[]", parser.argument)
    draft.operands["dynamic_position"] = [parser.as_index(*each) for each in positions]
    draft.props["static_position"] = (None,) * len(positions)
    parser.attributes(draft)
    parser.expect(":")
    type = parser.type()
    draft.types = {vector: [type], element: [t.scalar_of(type)]}
    return draft


def _extractelement(parser: Parser) -> Draft:
    return _element_access(parser, Draft(SYNTAX["vector.extract"]), "source", "result")


def _insertelement(parser: Parser) -> Draft:
    draft = Draft(SYNTAX["vector.insert"])
    draft.operands["value"] = [parser.name()]
    parser.expect(",")
    return _element_access(parser, draft, "dest", "value")


def _splat(parser: Parser) -> Draft:
    draft = Draft(SYNTAX["vector.broadcast"])
    draft.operands["source"] = [parser.name()]
    parser.attributes(draft)
    parser.expect(":")
    type = parser.type()
    draft.types = {"source": [t.scalar_of(type)], "result": [type]}
    return draft


def printf_arguments_follow(parser: Parser) -> bool:
    """Before LLVM 20, no comma stood between the format of `gpu.printf` and its arguments."""
    return parser.accept(",") or (parser.at("%") and not parser.at_results)


RETIRED_SPELLINGS.update(
    {
        "vector.extractelement": _extractelement,
        "vector.insertelement": _insertelement,
        "vector.splat": _splat,
    }
)

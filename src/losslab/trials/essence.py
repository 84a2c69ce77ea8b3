"""What a module computes, without its comments, docstrings, annotations and the wording of its messages."""

import ast
import re
from typing import Any

_SAYS = re.compile(
    r"print|notice|rank_zero_(warn|info)|(warnings\.)?warn|self\.print"
    r"|(\w+\.)*_?(log|logger|logging)\.(debug|info|warning|error)",
    re.IGNORECASE,
)
_TEXT_METHODS = ("join", "format", "strip", "rstrip", "lstrip")


def essence(module: ast.Module) -> ast.Module:
    """What messages alone use goes too: variables that hold text, imports and private functions."""
    used_at_first = _used(module)
    module, size = _Wordless().visit(module), -1
    while size != (size := sum(1 for _ in ast.walk(module))):
        module = _Pruner(used_at_first - _used(module)).visit(module)
    return module


def spelled_out(node: object) -> str:
    """Unlike `ast.dump`, the same text in every Python: empty fields are left out, which new versions add."""
    if isinstance(node, list):
        kept = (each for each in node if not (isinstance(each, ast.Constant) and each.value == ""))
        return f"[{','.join(map(spelled_out, kept if any(map(_is_formatted, node)) else node))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = sorted(
        (name, value) for name, value in ast.iter_fields(node) if value is not None and value != []
    )
    return f"{type(node).__name__}({','.join(f'{name}={spelled_out(value)}' for name, value in fields)})"


def _is_formatted(node: object) -> bool:
    return isinstance(node, ast.FormattedValue)


def _used(tree: ast.AST) -> set[str]:
    return {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }


def _is_text(node: ast.AST | None) -> bool:
    """Whether it plainly makes a string, and so has no other effect."""
    match node:
        case ast.JoinedStr() | ast.Constant(value=str()):
            return True
        case ast.Call(func=ast.Attribute(value=owner, attr=method)):
            return method in _TEXT_METHODS and _is_text(owner)
        case ast.BinOp(left=one, right=other) | ast.IfExp(body=one, orelse=other):
            return _is_text(one) or _is_text(other)
    return False


class _Wordless(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        says = isinstance(node.value, ast.Call) and _SAYS.fullmatch(ast.unparse(node.value.func))
        return None if says or isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return ast.Raise(node.exc.func if isinstance(node.exc, ast.Call) else node.exc)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return ast.Assert(node.test)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return ast.Assign([node.target], node.value or ast.Constant(...))


class _Pruner(ast.NodeTransformer):
    """Removes what only defines one of the `unused` names."""

    def __init__(self, unused: set[str]) -> None:
        self.unused, self.depth = unused, 0

    def _is_needless(self, name: str) -> bool:
        return name in self.unused and (self.depth > 0 or name.startswith("_"))  # others may be imported

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST | None:
        if not self.depth and not node.decorator_list and self._is_needless(node.name):
            return None
        self.depth += 1
        self.generic_visit(node)
        self.depth -= 1
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        calls = any(isinstance(each, ast.Call) for each in ast.walk(node.value))
        named = all(isinstance(each, ast.Name) and self._is_needless(each.id) for each in node.targets)
        return None if named and (_is_text(node.value) or not calls) else node

    def visit_Import(self, node: Any) -> ast.AST | None:
        node.names = [each for each in node.names if (each.asname or each.name) not in self.unused]
        return node if node.names else None

    visit_ImportFrom = visit_Import

"""Any torch module, linearized around its current weights."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, jacrev, vmap

from .inputs import Array, as_array, check_memory, check_same_rows
from .network import row_blocks

_BLOCK_FLOATS = 2**24  # the size of one block of the Jacobian


class Linearization:
    """The outputs and the Jacobian of a module on X, on the module's own device.

    It works on a float64 copy in evaluation mode, so the caller's module is never touched.
    """

    def __init__(self, module: Any, X: Any) -> None:
        if not isinstance(module, nn.Module):
            kind = type(module).__name__
            raise TypeError(f"model must be an ntkbook.Network or a torch.nn.Module, not {kind}.")
        self._module = copy.deepcopy(module).double().eval()
        self._weights = {k: p for k, p in self._module.named_parameters() if p.requires_grad}
        if not self._weights:
            raise ValueError("The model has no trainable parameter. Set requires_grad on some.")
        self.parameter_count = sum(p.numel() for p in self._weights.values())

        inputs = torch.tensor(as_array(X, "X"), device=next(iter(self._weights.values())).device)
        has_embedding = any(isinstance(part, nn.Embedding) for part in module.modules())
        if has_embedding and not torch.as_tensor(X).is_floating_point():
            inputs = inputs.long()
        self._X, self._inputs = X, inputs.reshape(-1, 1) if inputs.ndim < 2 else inputs
        try:
            with torch.no_grad():
                outputs = [self._module(block.clone()) for block in self._inputs.split(4096)]
                self.outputs = as_array(torch.cat([*map(torch.atleast_1d, outputs)]), "model(X)")
            self.outputs = self.outputs.reshape(len(self._inputs), -1)
        except (RuntimeError, TypeError) as error:
            raise ValueError(
                f"The model must map X, of shape {tuple(self._inputs.shape)}, to one tensor with "
                f"a row for each sample, but: {error}"
            ) from error

    def error(self, y: Any) -> Array:
        """Return f(X) − y, with one column for each output."""
        targets, (n, c) = as_array(y, "y"), self.outputs.shape
        if targets.ndim:
            check_same_rows(self._X, y)
        if targets.size != n * c:
            raise ValueError(
                f"The model has {c} output(s), so y must have shape {(n, c)}, not {targets.shape}."
            )
        return self.outputs - targets.reshape(n, c)

    def jacobian(self, rows: slice) -> Tensor:
        """Return the Jacobian's rows for these samples, one for each output."""

        def outputs(weights: dict[str, Tensor], x: Tensor) -> Tensor:
            return functional_call(self._module, weights, (x[None].clone(),)).reshape(-1)

        def one(x: Tensor) -> Tensor:
            parts = jacrev(outputs)({k: p.detach() for k, p in self._weights.items()}, x)
            return torch.cat([part.reshape(len(part), -1) for part in parts.values()], dim=1)

        try:
            return vmap(one)(self._inputs[rows]).flatten(0, 1)
        except RuntimeError:  # vmap refuses recurrent layers and branches on the data
            return torch.cat([one(x) for x in self._inputs[rows]])

    def kernel(self) -> Array:
        """Return JJᵀ, holding at most two blocks of J at a time."""
        H = self._kernel_of_dense_layers()
        if H is None:
            n, c = self.outputs.shape
            check_memory(4 * c * self.parameter_count, "One sample's Jacobian", "Freeze layers")
            blocks = row_blocks(n, max(1, _BLOCK_FLOATS // (c * self.parameter_count)))
            spans = [slice(c * rows.start, c * rows.stop) for rows in blocks]
            H = torch.empty(n * c, n * c, dtype=torch.float64, device=self._inputs.device)
            for i, rows in enumerate(blocks):
                J = self.jacobian(rows)
                for j in range(i + 1):
                    product = J @ (J if j == i else self.jacobian(blocks[j])).T
                    H[spans[i], spans[j]], H[spans[j], spans[i]] = product, product.T
        return H.numpy(force=True)

    @torch.enable_grad()
    def _kernel_of_dense_layers(self) -> Tensor | None:
        """Return the kernel without J if each weight acts once, in a `Linear` layer; else None.

        A layer with inputs A and output sensitivities Δ then adds (AAᵀ + 1) ∘ (ΔΔᵀ).
        """
        (n, c), weights = self.outputs.shape, list(self._weights.values())
        calls: list[tuple[nn.Linear, Tensor, Tensor]] = []

        def record(layer: nn.Linear, arguments: tuple[Tensor], output: Tensor) -> Tensor:
            if arguments and output.requires_grad:
                calls.append((layer, arguments[0].detach().clone(), output))
            return output.clone()  # an in-place activation must not overwrite the one kept

        layers = [part for part in self._module.modules() if type(part) is nn.Linear]
        hooks = [layer.register_forward_hook(record) for layer in layers]
        outputs = self._module(self._inputs.clone()).reshape(n, c)
        for hook in hooks:
            hook.remove()
        used = [p for layer, _, _ in calls for p in layer.parameters() if p.requires_grad]
        flat = all(A.shape[:-1] == (n,) for _, A, _ in calls)
        if not flat or sorted(map(id, used)) != sorted(map(id, weights)):
            return None
        if any(count > 1 for count in _uses_in_graph(outputs).values()):
            return None

        kept = [output for _, _, output in calls]
        by_output = [
            torch.autograd.grad(column.sum(), kept, retain_graph=True, materialize_grads=True)
            for column in outputs.T
        ]
        H = outputs.new_zeros(n, c, n, c)
        for (layer, A, _), *deltas in zip(calls, *by_output, strict=True):
            delta = torch.stack(deltas, dim=1).flatten(0, 1)
            gram = A @ A.T if layer.weight.requires_grad else A.new_zeros(n, n)
            gram += float(layer.bias is not None and layer.bias.requires_grad)
            H.addcmul_((delta @ delta.T).view(n, c, n, c), gram[:, None, :, None])
        return H.view(n * c, n * c)


def _uses_in_graph(output: Tensor) -> dict[Any, int]:
    """Count how often each parameter enters the computation of `output`."""
    uses: dict[Any, int] = {}
    seen, waiting = set(), [output.grad_fn]
    while waiting:
        node = waiting.pop()
        if hasattr(node, "variable"):
            uses[node] = uses.get(node, 0) + 1
        elif node is not None and node not in seen:
            seen.add(node)
            waiting += [parent for parent, _ in node.next_functions]
    return uses

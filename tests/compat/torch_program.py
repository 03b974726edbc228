"""A PyTorch program written against version 0.1."""

import torch

import stile.torch

torch.manual_seed(0)
x, w = (torch.randint(-2, 3, shape).half().requires_grad_() for shape in [(8, 32), (16, 32)])
out = stile.torch.linear(x, w, None, activation=None, residual=None)
out.sum().backward()
assert torch.equal(out, x @ w.T) and torch.equal(x.grad, w.sum(0).expand(8, 32))

model = torch.nn.Sequential(torch.nn.Linear(32, 16, bias=False)).half()
model[0].weight = torch.nn.Parameter(w.detach())
report: stile.torch.PatchReport = stile.torch.patch(model)
with stile.dry_run() as plan:
    model(x)
assert [choice.op for choice in plan.choices] == ["linear"] and torch.equal(model(x), out)
stile.torch.unpatch(model)
assert type(model[0]) is torch.nn.Linear

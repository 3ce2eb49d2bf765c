"""The `headsmith` command, with one more route that lists the server's routes and metrics.

It watches aiohttp and prometheus_client, since /metrics shows no label until it has a value.
"""

from aiohttp import web
from prometheus_client.metrics import MetricWrapperBase

from headsmith_cli.main import main

_PRIVATE_ROUTES = ("/desk/", "/static", "/surface")
_metrics = []
_init_metric, _init_runner = MetricWrapperBase.__init__, web.AppRunner.__init__


def init_metric(self, *arguments, **options):
    _init_metric(self, *arguments, **options)
    _metrics.append(self)


def init_runner(self, application, **options):
    application.router.add_get("/surface", surface)
    _init_runner(self, application, **options)


async def surface(request):
    routes = {
        f"{route.method} {route.resource.canonical}": True
        for route in request.app.router.routes()
        if route.method != "HEAD" and not route.resource.canonical.startswith(_PRIVATE_ROUTES)
    }
    labels = {each._name: dict.fromkeys(each._labelnames, True) for each in _metrics}
    return web.json_response({"routes": routes, "labels": labels})


if __name__ == "__main__":
    MetricWrapperBase.__init__, web.AppRunner.__init__ = init_metric, init_runner
    main()

"""Commands that act as writers: demo, suggest, keyboard, simulate and bench."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from phrasebar.cli import options as shared
from phrasebar.cli.output import print_table, show
from phrasebar.errors import ConfigError
from phrasebar.store.names import DEFAULT_MODEL

Kind = Literal["long-words", "short-words", "neutral", "adjectives", "put-off", "typist"]

app = Typer()


@app.command()
def demo(
    network: Annotated[str, Argument(help="The network that --neural uses.")] = shared.NETWORK,
    corpus: Annotated[Path | None, Option(help="Your own text, instead of English chat.")] = None,
    column: shared.Column = None,
    encoding: shared.Encoding = "utf-8",
    keyboard: Annotated[
        bool, Option("--keyboard", help="Go straight to the web keyboard.")
    ] = False,
    neural: Annotated[bool, Option("--neural", help="Let a neural network advise.")] = False,
) -> None:
    """Run the whole loop on this machine: suggest, learn from simulated writers, and swap.

    Example: phrasebar demo --corpus reviews.txt
    """
    from phrasebar.cli.local.demo import run_demo

    run_demo(corpus, column, encoding, keyboard, network if neural else None)


@app.command()
def suggest(
    text: Annotated[
        str, Argument(help="The text before the cursor. End it with a space for the next word.")
    ],
    server: shared.Server = shared.SERVER,
    model: shared.ModelName = DEFAULT_MODEL,
    after: Annotated[str, Option(help="The text after the cursor.")] = "",
    count: Annotated[int, Option(min=1, max=1000, help="Phrases.")] = 3,
    max_words: Annotated[int, Option(min=1, max=1000, help="Words in each.")] = 6,
    token: shared.Token = None,
    tls: shared.Tls = False,
    server_ca: shared.ServerCa = None,
    client_cert: shared.ClientCert = None,
    as_json: shared.Json = False,
) -> None:
    """Ask a server for one bar.

    Example: phrasebar suggest "The food was "
    """
    from google.protobuf.json_format import MessageToDict

    from phrasebar.client import Client

    with (
        shared.client_settings(token, tls, server_ca, client_cert) as settings,
        Client(server, model=model, **settings) as client,
    ):
        response = client.suggest(text, text_after_cursor=after, count=count, max_words=max_words)
    if as_json:
        every_field = MessageToDict(
            response, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
        show(every_field, as_json)
    elif offers := response.suggestions:
        rows = (("".join(s.insertions).strip(), f"{s.log_propensity:.2f}") for s in offers)
        print_table([(f"policy {response.policy_version}", "ln p"), *rows])
    else:
        print("no suggestions")


@app.command()
def keyboard(
    server: shared.Server = shared.SERVER,
    web_port: Annotated[
        int, Option(min=0, max=65535, help="For the page, on 127.0.0.1; 0 for a free one.")
    ] = 8080,
    phone: Annotated[
        str | None,
        Option(metavar="HOST", help="This machine's network address: print a link for a phone."),
    ] = None,
    swap_redis: Annotated[
        str | None, Option(metavar="URL", help="Let the page publish presets to this Redis.")
    ] = None,
    token: shared.Token = None,
    tls: shared.Tls = False,
    server_ca: shared.ServerCa = None,
    client_cert: shared.ClientCert = None,
) -> None:
    """Serve a web keyboard that types against a server.

    Example: phrasebar keyboard --server 127.0.0.1:50051
    """
    from phrasebar.cli.local.web_keyboard import run_keyboard

    with shared.client_settings(token, tls, server_ca, client_cert) as settings:
        run_keyboard(server, web_port, swap_redis, phone=phone, **settings)


@app.command()
def simulate(
    text: Annotated[Path, Argument(help="Text that the model has not seen.")],
    model: shared.Model,
    writer: Annotated[Kind, Option(help="The kind of simulated writer.")] = "long-words",
    bars: Annotated[
        int, Option(min=1, help="How many bars to have logged; a typist finishes the line.")
    ] = 2000,
    writers: Annotated[int, Option(min=1, help="How many writer ids to share them among.")] = 50,
    server: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Type against this server, which will learn from it."),
    ] = None,
    policy: Annotated[str, Option(help="Without --server: a policy file or preset.")] = "reference",
    output: Annotated[
        Path | None, Option("--output", "-o", help="Without --server: write the log here.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="For the contexts and the writers' choices.")] = 0,
    token: shared.Token = None,
    tls: shared.Tls = False,
    server_ca: shared.ServerCa = None,
    client_cert: shared.ClientCert = None,
    as_json: shared.Json = False,
) -> None:
    """Let simulated writers answer bars, in this process or at a server.

    Example: phrasebar simulate held-out.txt --model my.model --writer typist -o log.parquet
    """
    from phrasebar.policy.presets import load_policy
    from phrasebar.text.corpus import Corpus
    from phrasebar.trainer.logs.export import export_log
    from phrasebar.trainer.simulation.population import Population

    population = Population(shared.open_lexicon(model), Corpus([text]), writer, writers, seed)
    if server and output:
        raise ConfigError("a server keeps its own log: leave out --output, or use `log export`")
    if server:
        with shared.client_settings(token, tls, server_ca, client_cert) as settings:
            tally = population.visit(server, bars, model=shared.split_model(model)[0], **settings)
    else:
        log, tally = population.simulate(load_policy(policy), bars)
        if output:
            export_log(log.to_batches(), output)
    show(vars(tally) | {"words_per_bar": tally.words_per_bar}, as_json)


@app.command()
def bench(
    server: shared.Server = shared.SERVER,
    model: shared.ModelName = DEFAULT_MODEL,
    rate: Annotated[
        float, Option(min=1, help="Requests a second, whatever the server does.")
    ] = 500,
    seconds: Annotated[float, Option(min=0.1, max=3600, help="For how long.")] = 10,
    streams: Annotated[
        int, Option(min=0, help="Text fields to spread them over; 0 for unary calls.")
    ] = 50,
    text: Annotated[
        Path | None, Option(help="Text to type. Default: a few built-in sentences.")
    ] = None,
    token: shared.Token = None,
    tls: shared.Tls = False,
    server_ca: shared.ServerCa = None,
    client_cert: shared.ClientCert = None,
    as_json: shared.Json = False,
) -> None:
    """Put open-loop load on your own server. It reports no outcomes, so it teaches nothing.

    Example: phrasebar bench --rate 1000 --seconds 30
    """
    from phrasebar.cli.local import load_generator

    with shared.client_settings(token, tls, server_ca, client_cert) as settings:
        requests = load_generator.keystrokes(text, model)
        result = load_generator.run(server, requests, rate, seconds, streams, **settings)
    show(result, as_json)

"""`kithrec scale`."""

import click


@click.command("scale")
@click.argument("top", type=float, required=False)
def show_or_set_scale(top: float | None) -> None:
    """Show the rating scale, or fix its TOP, such as 5.

    A rating under half of TOP is a dislike, and one above TOP is refused. With a TOP of 0, as for play counts, every
    positive value is a like.
    """
    from kithrec.community.scale import MIN_CONFIRMING_USERS, RatingScale
    from kithrec.settings import load_settings
    from kithrec.store.records.ratings import MAX_RATING
    from kithrec.store.scale.state import read_scale_state
    from kithrec.store.store import Store

    if top is not None and not 0 <= top <= MAX_RATING:
        raise click.BadParameter(f"{top:g} is not between 0 and {MAX_RATING:g}.", param_hint="TOP")
    settings = load_settings()
    with Store.open(settings, create=top is not None) as store:
        if top is not None:
            with store.writing() as writer:
                writer.fix_scale(RatingScale(top))
        with store.database.reading() as session:
            state = read_scale_state(session)
    click.echo(f"Scale: {state.scale}.")
    if state.is_fixed:
        click.echo("It is fixed. Only `kithrec scale TOP` changes it.")
    else:
        click.echo(f"It is provisional, until the ratings of {MIN_CONFIRMING_USERS} users confirm it.")
    if settings.rating_scale is not None:
        click.echo(f"KITHREC_RATING_SCALE overrides it with {RatingScale(settings.rating_scale)}.")

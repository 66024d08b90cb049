"""What a person does in a tab, and sees there."""

from playwright.sync_api import expect


def button(where, name):
    return where.get_by_role("button", name=name, exact=True)


def press(where, name):
    button(where, name).click()


def waiting(tab):
    return tab.locator(".card:not(.decided)")


def emptied(tab):
    expect(tab.get_by_text("Nothing is waiting")).to_be_visible()
